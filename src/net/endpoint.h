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
    bool has_content_type; /* among those */
};

struct endpoint_settings {
    const char *url;
    const char *ca_file; /* NULL for the system's certificates */
    const char *api_key;
    const char *key_header;     /* carries the key, besides Authorization; may be NULL */
    const char *own_header;     /* "Name: value", unless `headers` has that name; may be NULL */
    const char *const *headers; /* "Name: value" */
    size_t header_count;
    const char *basic_auth; /* in Base64, for a URL without credentials of its own */
};

struct http_request {
    struct span headers;      /* beside the endpoint's; each line ends in CRLF */
    struct span body;         /* JSON to POST, or a NULL span for a GET */
    size_t later_bytes;       /* of the body, which will be written after `body` */
    const char *content_type; /* NULL for JSON. A --header replaces it. */
};

bool endpoint_init(struct endpoint *endpoint, const struct endpoint_settings *settings,
                   struct error *err);
void endpoint_write_request(const struct endpoint *endpoint, const char *path,
                            const struct http_request *request, struct buf *out);
void endpoint_write_tunnel_request(const struct endpoint *endpoint, struct buf *out);
void endpoint_fini(struct endpoint *endpoint);
bool endpoint_check_header(const char *header, struct error *err);
/* Whether `name` can be that of a header which single requests add to the endpoint's own. */
bool endpoint_allows_header(const char *name);
/* Whether a "Name: value" line has this name. */
bool header_is_named(struct span header, const char *name);
