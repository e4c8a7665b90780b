/* An http or https address, taken apart. Parsing registers its credentials as secrets. */
#pragma once

#include "base/error.h"

struct url {
    bool tls;
    int port;
    char *host;       /* without brackets */
    char *authority;  /* host:port, as in a CONNECT line */
    char *path;       /* without a trailing slash */
    char *query;      /* with its "?", or empty */
    char *basic_auth; /* the credentials in Base64, or NULL */
};

bool url_parse(struct url *url, const char *text, struct error *err);
/* The text with any credentials masked. The caller frees it. */
char *url_without_credentials(const char *text);
bool url_is_localhost_name(const struct url *url);
bool url_is_loopback(const struct url *url);
void url_fini(struct url *url);
