/* Everything needed to reach one HTTP origin: its addresses, proxy, trust and headers.
 * Once set up it may be shared between threads. */
#pragma once

#include <netinet/in.h>
#include <stdatomic.h>

#include "base/buf.h"
#include "net/tls.h"
#include "net/url.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

enum { ENDPOINT_MAX_ADDRESSES = 8 };

struct endpoint {
    struct url url;
    struct url proxy;                                /* host is NULL for a direct connection */
    union address addresses[ENDPOINT_MAX_ADDRESSES]; /* of the proxy, where there is one */
    size_t address_count;
    atomic_size_t preferred_address; /* the last one that accepted a connection */
    struct tls_trust *trust;
    struct buf headers;
};

struct endpoint_settings {
    const char *url;
    const char *ca_file; /* NULL for the system's certificates */
    const char *api_key;
    const char *const *headers; /* "Name: value" */
    size_t header_count;
    const char *basic_auth; /* in Base64, for a URL without credentials of its own */
};

bool endpoint_init(struct endpoint *endpoint, const struct endpoint_settings *settings,
                   struct error *err);
/* Appends a POST with a JSON body, or a GET if `body` is NULL. */
void endpoint_write_request(const struct endpoint *endpoint, const char *path,
                            const struct span *body, struct buf *out);
void endpoint_write_tunnel_request(const struct endpoint *endpoint, struct buf *out);
void endpoint_fini(struct endpoint *endpoint);
bool endpoint_check_header(const char *header, struct error *err);
