#include "base/secret_scan.h"

#define SPACES " \t"
#define QUOTES "\"'`\\"
#define ENDS_VALUE SPACES QUOTES "\r\n&;"
#define ENDS_WORD ENDS_VALUE "?{}[](),=:<>"

static bool starts_with_one_of(struct span text, const char *bytes) {
    return text.len && *text.at && strchr(bytes, *text.at);
}

static struct span skipping(struct span text, const char *bytes) {
    while (starts_with_one_of(text, bytes))
        text = span_after(text, 1);
    return text;
}

static struct span take_until(struct span *rest, const char *bytes) {
    struct span taken = {rest->at, 0};
    for (; rest->len && !starts_with_one_of(*rest, bytes); taken.len++)
        *rest = span_after(*rest, 1);
    return taken;
}

/* A word, or what stands between quotes, which JSON within JSON escapes. */
static struct span take_value(struct span *rest, const char *ends) {
    size_t quote_len = span_starts(*rest, "\\\"") ? 2 : starts_with_one_of(*rest, "\"'");
    if (!quote_len) {
        struct span value = take_until(rest, ends);
        while (value.len && strchr(",)]}", value.at[value.len - 1]))
            value.len--;
        return value;
    }
    struct span quote = {rest->at, quote_len}, inner = span_after(*rest, quote_len);
    size_t len = 0;
    while (len + quote_len <= inner.len && inner.at[len] != '\n' &&
           memcmp(inner.at + len, quote.at, quote_len) != 0)
        len += inner.at[len] == '\\' && len + 1 < inner.len ? 2 : 1;
    *rest = span_after(inner, len + quote_len <= inner.len ? len + quote_len : len);
    return (struct span){inner.at, len};
}

static bool offer(const struct secret_scan *scan, const char *name_at, enum name_sign sign,
                  struct span value) {
    if (!secret_is_held(sign, value) ||
        (scan->is_from_server && sign < NAME_SAYS && !secret_is_distinctive(value)))
        return false;
    scan->on_secret(scan->context, (struct span){name_at, (size_t)(value.at - name_at)}, value);
    return true;
}

/* Everything in a list or object beneath a secret's name is one, but for the object's keys. */
static void take_members(const struct secret_scan *scan, const char *name_at, enum name_sign sign,
                         struct span *rest) {
    for (int depth = 0; rest->len && !(scan->is_from_server && *rest->at == '\n');) {
        const char *start = rest->at;
        if (!starts_with_one_of(*rest, "[]{},:" SPACES "\r\n")) {
            struct span value = take_value(rest, ENDS_WORD);
            if (!span_starts(skipping(*rest, SPACES), ":"))
                offer(scan, name_at, sign, value);
        }
        if (rest->at != start)
            continue;
        depth += starts_with_one_of(*rest, "[{") - starts_with_one_of(*rest, "]}");
        *rest = span_after(*rest, 1);
        if (!depth)
            return;
    }
}

/* Where the value of `name` starts, as in a=b, "a": "b" and --a b. Empty if it has none. */
static struct span value_after(struct span name, struct span rest) {
    struct span unquoted = skipping(rest, QUOTES), next = skipping(unquoted, SPACES);
    if (starts_with_one_of(next, "=:") && !span_starts(next, "://")) {
        struct span value = span_after(next, 1);
        /* A shell's `TOKEN= serve` sets nothing. */
        return next.at == rest.at && *next.at == '=' ? value : skipping(value, SPACES);
    }
    if (span_starts(name, "-") && unquoted.at != rest.at) /* ['--key', 'value'] */
        next = skipping(next, "," SPACES);
    bool has_value = next.at != unquoted.at &&
                     (span_starts(name, "-")   ? !span_starts(skipping(next, QUOTES), "--")
                      : unquoted.at != rest.at ? starts_with_one_of(next, QUOTES)
                                               : span_is_like(name, "Bearer"));
    return has_value ? next : span_of("");
}

/* Moves `rest` past the value if that is a secret. */
static void take_named(const struct secret_scan *scan, struct span name, enum name_sign sign,
                       struct span *rest) {
    struct span after = value_after(name, *rest);
    if (starts_with_one_of(after, "[{")) {
        if (sign > NAME_HINTS) {
            take_members(scan, name.at, sign, &after);
            *rest = after;
        }
        return;
    }
    struct span value = take_value(&after, ENDS_VALUE);
    if (span_is_like(value, "Bearer") || span_is_like(value, "Basic") ||
        span_is_like(value, "Token")) {
        after = skipping(after, SPACES);
        value = take_value(&after, ENDS_VALUE);
    }
    if (offer(scan, name.at, sign, value))
        *rest = after;
}

/* The password of scheme://user:password@host, and the token of https://token@host. */
static void take_login(const struct secret_scan *scan, struct span scheme, struct span *rest) {
    struct span after = span_after(*rest, 3), login = take_until(&after, "/" SPACES QUOTES "\r\n");
    const char *sign = memrchr(login.at, '@', login.len);
    if (!sign)
        return;
    const char *colon = memchr(login.at, ':', (size_t)(sign - login.at));
    const char *start = colon ? colon + 1 : login.at;
    struct span value = {start, (size_t)(sign - start)};
    if (offer(scan, scheme.at,
              colon                           ? NAME_SAYS
              : span_is_like(scheme, "https") ? NAME_HINTS
                                              : NAME_SILENT,
              value))
        *rest = span_after(*rest, (size_t)(sign - rest->at));
}

static bool offer_by_look(const struct secret_scan *scan, struct span word, enum name_sign sign) {
    bool is_file = starts_with_one_of(word, "/.~") && !span_starts(word, "//"), found = false;
    bool may_be_random = sign != NAME_DESCRIBES && !scan->is_from_server && !is_file;
    for (struct span part; span_split(&word, "/@", &part);) {
        if (secret_has_known_prefix(part) || (may_be_random && secret_looks_random(part))) {
            scan->on_secret(scan->context, (struct span){part.at, 0}, part);
            found = true;
        }
    }
    return found;
}

void secret_scan(const struct secret_scan *scan, struct span text, enum name_sign sign) {
    while ((text = skipping(text, ENDS_WORD)).len) {
        struct span word = take_until(&text, ENDS_WORD);
        if (offer_by_look(scan, word, sign))
            continue;
        if (span_starts(text, "://")) {
            take_login(scan, word, &text);
            continue;
        }
        sign = value_after(word, text).len ? secret_sign_of_name(word) : NAME_SILENT;
        if (sign >= NAME_HINTS)
            take_named(scan, word, sign, &text);
    }
}

size_t secret_scan_settled(struct span text) {
    size_t line = text.len;
    while (line && text.at[line - 1] != '\n' && text.at[line - 1] != '\r')
        line--;
    for (struct span rest = span_after(text, line);;) {
        const char *start = (rest = skipping(rest, SPACES)).at;
        struct span chunk = take_until(&rest, SPACES);
        bool may_go_on = !rest.len;
        for (struct span word; span_split(&chunk, ENDS_WORD, &word);)
            may_go_on |= secret_sign_of_name(word) >= NAME_HINTS;
        if (may_go_on)
            return (size_t)(start - text.at);
    }
}
