#include "net/url.h"

#include <arpa/inet.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/secrets.h"
#include "base/text.h"
#include "net/http.h"

static char *encode_credentials(struct span credentials) {
    struct buf plain = {0};
    text_add_percent_decoded(&plain, credentials);
    struct span password = buf_span(&plain), user;
    span_split(&password, ":", &user);
    secrets_add(password.len ? password : user);
    if (!password.at)
        buf_add_text(&plain, ":");
    char *encoded = alloc_zeroed(plain.len / 3 * 4 + 5, 1);
    EVP_EncodeBlock((unsigned char *)encoded, (unsigned char *)plain.at, (int)plain.len);
    secrets_add(span_of(encoded));
    buf_fini(&plain);
    return encoded;
}

char *url_without_credentials(const char *text) {
    const char *mark = strstr(text, "://"), *start = mark ? mark + 3 : text;
    const char *sign = memrchr(start, '@', strcspn(start, "?"));
    if (!sign)
        return copy_text(text);
    return format_text("%.*s" SECRET_MASK "%s", (int)(start - text), text, sign);
}

bool url_parse(struct url *url, const char *text, struct error *err) {
    secrets_find_in(span_of(text));
    struct url_parts parts;
    if (!http_split_url(text, &parts) ||
        !(span_is_like(parts.scheme, "http") || span_is_like(parts.scheme, "https"))) {
        char *bare = url_without_credentials(text);
        struct buf shown = {0};
        text_add_clean(&shown, span_of(bare), 200);
        error_set(err, ERROR_INPUT,
                  "'%s' is not an http or https URL; write it like http://127.0.0.1:8000",
                  buf_text(&shown));
        buf_fini(&shown);
        free(bare);
        return false;
    }
    secrets_find_in_query(parts.query);
    while (parts.path.len && parts.path.at[parts.path.len - 1] == '/')
        parts.path.len--;
    url->tls = span_is_like(parts.scheme, "https");
    url->port = parts.port ? parts.port : url->tls ? 443 : 80;
    url->host = span_copy(parts.host);
    url->authority =
        format_text(strchr(url->host, ':') ? "[%s]:%d" : "%s:%d", url->host, url->port);
    url->path = span_copy(parts.path);
    url->query =
        format_text("%s%.*s", parts.query.len ? "?" : "", (int)parts.query.len, parts.query.at);
    url->basic_auth = parts.credentials.len ? encode_credentials(parts.credentials) : NULL;
    return true;
}

bool url_is_localhost_name(const struct url *url) { return !strcasecmp(url->host, "localhost"); }

bool url_is_loopback(const struct url *url) {
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, url->host, &v4) == 1)
        return ntohl(v4.s_addr) >> 24 == 127 || v4.s_addr == INADDR_ANY;
    if (inet_pton(AF_INET6, url->host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6);
    return url_is_localhost_name(url);
}

void url_fini(struct url *url) {
    free(url->host);
    free(url->authority);
    free(url->path);
    free(url->query);
    free(url->basic_auth);
    *url = (struct url){0};
}
