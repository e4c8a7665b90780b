#include "net/proxy.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <strings.h>

#include "base/buf.h"
#include "base/memory.h"

static const char *setting(const char *lower_case, const char *upper_case) {
    const char *value = getenv(lower_case);
    if (!value || !*value)
        value = getenv(upper_case);
    return value ? value : "";
}

static bool in_network(const char *host, const char *network, long prefix_bits) {
    int family = strchr(network, ':') ? AF_INET6 : AF_INET;
    unsigned char address[16], base[16];
    if (inet_pton(family, host, address) != 1 || inet_pton(family, network, base) != 1)
        return false;
    for (long bit = 0; bit < prefix_bits && bit < (family == AF_INET ? 32 : 128); bit++)
        if ((address[bit / 8] ^ base[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

static bool entry_matches(const struct url *target, char *entry) {
    char *slash = strchr(entry, '/');
    if (slash) {
        *slash = '\0';
        return in_network(target->host, entry, strtol(slash + 1, NULL, 10));
    }
    if (!strcmp(entry, "*") || !strcasecmp(entry, target->authority))
        return true;
    const char *domain = entry + strspn(entry, "*.");
    size_t len = strlen(domain), host_len = strlen(target->host);
    if (!len || len > host_len || strcasecmp(target->host + host_len - len, domain) != 0)
        return false;
    return len == host_len || target->host[host_len - len - 1] == '.';
}

bool proxy_is_bypassed(const struct url *target, const char *no_proxy) {
    bool bypassed = false;
    for (struct span rest = span_of(no_proxy), part; !bypassed && span_split(&rest, ", ", &part);) {
        char *entry = span_copy(part);
        bypassed = entry_matches(target, entry);
        free(entry);
    }
    return bypassed;
}

bool proxy_for(const struct url *target, struct url *proxy, struct error *err) {
    const char *variable = target->tls ? "HTTPS_PROXY" : "HTTP_PROXY";
    const char *value = setting(target->tls ? "https_proxy" : "http_proxy", variable);
    if (!*value || url_is_loopback(target) ||
        proxy_is_bypassed(target, setting("no_proxy", "NO_PROXY")))
        return true;
    char *text = format_text("%s%s", strstr(value, "://") ? "" : "http://", value);
    bool ok = url_parse(proxy, text, err);
    free(text);
    if (ok && proxy->tls)
        ok = fail(err, "only an http:// proxy is supported; name one, or add %s to NO_PROXY",
                  target->host);
    return ok || fail_within(err, "%s", variable);
}
