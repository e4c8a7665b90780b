#include "net/endpoint.h"

#include <ctype.h>
#include <netdb.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/secrets.h"
#include "net/proxy.h"

static bool add_addresses(struct endpoint *endpoint, const char *host, int port,
                          struct error *err) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    int code = getaddrinfo(host, NULL, &hints, &found);
    if (code)
        return fail(err, "cannot find the host '%s' (%s); check its spelling", host,
                    gai_strerror(code));
    for (struct addrinfo *at = found; at && endpoint->address_count < ENDPOINT_MAX_ADDRESSES;
         at = at->ai_next) {
        union address *address = &endpoint->addresses[endpoint->address_count++];
        memcpy(address, at->ai_addr, at->ai_addrlen);
        address->v4.sin_port = htons((uint16_t)port); /* at the same offset in both families */
    }
    freeaddrinfo(found);
    return true;
}

static bool resolve(struct endpoint *endpoint, struct error *err) {
    const struct url *peer = endpoint->proxy.host ? &endpoint->proxy : &endpoint->url;
    /* A hosts file may list one family only, while the server listens on the other. */
    if (url_is_localhost_name(peer))
        return add_addresses(endpoint, "127.0.0.1", peer->port, err) &&
               add_addresses(endpoint, "::1", peer->port, err);
    return add_addresses(endpoint, peer->host, peer->port, err);
}

static bool has_control_character(struct span text) {
    for (size_t i = 0; i < text.len; i++)
        if (iscntrl((unsigned char)text.at[i]) && text.at[i] != '\t')
            return true;
    return false;
}

static bool is_header_name(struct span name) {
    for (size_t i = 0; i < name.len; i++)
        if (!isalnum((unsigned char)name.at[i]) && !strchr("!#$%&'*+-.^_`|~", name.at[i]))
            return false;
    return name.len > 0;
}

bool header_is_named(struct span header, const char *name) {
    size_t len = strlen(name);
    return header.len > len && header.at[len] == ':' && !strncasecmp(header.at, name, len);
}

bool endpoint_allows_header(const char *name) {
    return is_header_name(span_of(name)) &&
           !span_is_among(span_of(name), "Host User-Agent Accept Accept-Encoding Content-Type "
                                         "Authorization Proxy-Authorization Content-Length "
                                         "Transfer-Encoding Connection");
}

static bool has_header(const struct endpoint *endpoint, const char *name) {
    for (struct span rest = buf_span(&endpoint->headers), line; span_split(&rest, "\n", &line);)
        if (header_is_named(line, name))
            return true;
    return false;
}

static bool add_user_header(struct endpoint *endpoint, const char *header, struct error *err) {
    struct span value = span_of(header), name;
    span_split(&value, ":", &name);
    if (!value.at || !is_header_name(name) || has_control_character(value))
        return fail(err, "--header must be one line of the form 'Name: value'");
    value = span_trim(value);
    buf_printf(&endpoint->headers, "%.*s: %.*s\r\n", (int)name.len, name.at, (int)value.len,
               value.at);
    if (has_header(endpoint, "Content-Length") || has_header(endpoint, "Transfer-Encoding"))
        return fail(err, "--header cannot set %.*s, which frames the request; leave it out",
                    (int)name.len, name.at);
    return true;
}

static void add_default(struct endpoint *endpoint, const char *name, const char *prefix,
                        struct span value) {
    if (!has_header(endpoint, name))
        buf_printf(&endpoint->headers, "%s: %s%.*s\r\n", name, prefix, (int)value.len, value.at);
}

bool endpoint_check_header(const char *header, struct error *err) {
    struct endpoint scratch = {0};
    bool ok = add_user_header(&scratch, header, err);
    buf_fini(&scratch.headers);
    return ok;
}

static bool add_headers(struct endpoint *endpoint, const struct endpoint_settings *settings,
                        struct error *err) {
    for (size_t i = 0; i < settings->header_count; i++)
        if (!add_user_header(endpoint, settings->headers[i], err))
            return false;
    const struct url *url = &endpoint->url;
    struct span host = span_of(url->authority);
    if (url->port == (url->tls ? 443 : 80))
        host.len = (size_t)(strrchr(host.at, ':') - host.at);
    struct span key = span_trim(span_of(settings->api_key ? settings->api_key : ""));
    secrets_add(key);
    if (has_control_character(key))
        return fail(err, "OPENAI_API_KEY holds a line break or control character; set it again");
    add_default(endpoint, "Host", "", host);
    add_default(endpoint, "User-Agent", "llmdyno/", span_of(LLMDYNO_VERSION));
    add_default(endpoint, "Accept", "", span_of("*/*"));
    add_default(endpoint, "Accept-Encoding", "", span_of("identity"));
    endpoint->has_content_type = has_header(endpoint, "Content-Type");
    const char *basic_auth = url->basic_auth ? url->basic_auth : settings->basic_auth;
    if (basic_auth)
        add_default(endpoint, "Authorization", "Basic ", span_of(basic_auth));
    if (key.len && settings->key_header && !has_header(endpoint, "Authorization"))
        add_default(endpoint, settings->key_header, "", key);
    if (settings->own_header) {
        struct span value = span_of(settings->own_header), name;
        span_split(&value, ":", &name);
        char *text = span_copy(name);
        add_default(endpoint, text, "", span_trim(value));
        free(text);
    }
    if (key.len)
        add_default(endpoint, "Authorization", "Bearer ", key);
    if (endpoint->proxy.basic_auth && !url->tls)
        add_default(endpoint, "Proxy-Authorization", "Basic ", span_of(endpoint->proxy.basic_auth));
    return true;
}

bool endpoint_init(struct endpoint *endpoint, const struct endpoint_settings *settings,
                   struct error *err) {
    if (!url_parse(&endpoint->url, settings->url, err) ||
        !proxy_for(&endpoint->url, &endpoint->proxy, err) || !add_headers(endpoint, settings, err))
        return false;
    if (endpoint->url.tls || settings->ca_file) {
        endpoint->trust = tls_trust_new(settings->ca_file, err);
        if (!endpoint->trust)
            return false;
    }
    return resolve(endpoint, err);
}

void endpoint_write_request(const struct endpoint *endpoint, const char *path,
                            const struct http_request *request, struct buf *out) {
    buf_add_text(out, request->body.at ? "POST " : "GET ");
    if (endpoint->proxy.host && !endpoint->url.tls)
        buf_printf(out, "http://%s", endpoint->url.authority);
    buf_add_text(out, *path ? path : "/");
    if (*endpoint->url.query) {
        buf_add_text(out, strchr(path, '?') ? "&" : "?");
        buf_add_text(out, endpoint->url.query + 1);
    }
    buf_add_text(out, " HTTP/1.1\r\n");
    buf_add(out, buf_span(&endpoint->headers));
    if (!endpoint->has_content_type) {
        buf_add_text(out, "Content-Type: ");
        buf_add_text(out, request->content_type ? request->content_type : "application/json");
        buf_add_text(out, "\r\n");
    }
    buf_add(out, request->headers);
    if (request->body.at) {
        buf_printf(out, "Content-Length: %zu\r\n\r\n", request->body.len + request->later_bytes);
        buf_add(out, request->body);
    } else {
        buf_add_text(out, "\r\n");
    }
}

void endpoint_write_tunnel_request(const struct endpoint *endpoint, struct buf *out) {
    const char *authority = endpoint->url.authority;
    buf_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority, authority);
    if (endpoint->proxy.basic_auth)
        buf_printf(out, "Proxy-Authorization: Basic %s\r\n", endpoint->proxy.basic_auth);
    buf_add_text(out, "\r\n");
}

void endpoint_fini(struct endpoint *endpoint) {
    url_fini(&endpoint->url);
    url_fini(&endpoint->proxy);
    tls_trust_free(endpoint->trust);
    buf_fini(&endpoint->headers);
    endpoint->trust = NULL;
}
