#include "base/secret_scan.h"

#define SPACES " \t"
#define QUOTES "\"'`\\"
#define ENDS_TEXT SPACES QUOTES "\r\n\033"
#define ENDS_VALUE ENDS_TEXT "&;"
#define ENDS_WORD ENDS_VALUE "?{}[](),=:<>"

static bool starts_with_one_of(struct span text, const char *bytes) {
    return text.len && *text.at && strchr(bytes, *text.at);
}

/* A terminal's colours are skipped too. */
static struct span skipping(struct span text, const char *bytes) {
    for (;;) {
        size_t len = starts_with_one_of(text, bytes);
        if (span_starts(text, "\033["))
            for (len = 2; len < text.len && strchr("0123456789;", text.at[len++]);) {
            }
        if (!len)
            return text;
        text = span_after(text, len);
    }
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
    struct span lead = {name_at, (size_t)(value.at - name_at)};
    if (!secret_is_held(sign, value))
        return false;
    /* "KeyError: 'layers.0'" and "forward pass: 12.3ms" set nothing. */
    bool is_setting = memchr(lead.at, '=', lead.len) || memmem(lead.at, lead.len, "':", 2) ||
                      memmem(lead.at, lead.len, "\":", 2) || span_starts(lead, "-") ||
                      span_starts(lead, "Bearer");
    if (scan->is_from_server && sign < NAME_SAYS && !secret_is_opaque(value) &&
        !(is_setting && secret_is_distinctive(value)))
        return false;
    scan->on_secret(scan->context, lead, value);
    return true;
}

/* Under a secret's name, every member of a list or object is a secret, but for the object's keys.
 */
static void take_members(const struct secret_scan *scan, const char *name_at, enum name_sign sign,
                         struct span *rest) {
    bool describes = false; /* as "type" does in a schema's property */
    for (int depth = 0; rest->len && !(scan->is_from_server && *rest->at == '\n');) {
        const char *start = rest->at;
        if (!starts_with_one_of(*rest, "[]{},:" SPACES "\r\n")) {
            struct span value = take_value(rest, ENDS_WORD);
            if (span_starts(skipping(*rest, SPACES), ":"))
                describes = secret_sign_of_name(value) == NAME_DESCRIBES;
            else if (!describes)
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
        return skipping(value, next.at == rest.at && *next.at == '=' ? "" : SPACES);
    }
    if (span_starts(name, "-") && unquoted.at != rest.at) /* ['--key', 'value'] */
        next = skipping(next, "," SPACES);
    if (next.at == unquoted.at)
        return span_of("");
    if (span_starts(name, "-"))
        return span_starts(skipping(next, QUOTES), "--") ? span_of("") : next;
    bool has_value =
        unquoted.at != rest.at ? starts_with_one_of(next, QUOTES) : span_is_like(name, "Bearer");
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
    /* Rust's Some("..."), and Python's b'...'. */
    after =
        span_after(after, span_starts(after, "Some(") ? strlen("Some(") : span_starts(after, "b'"));
    struct span value = take_value(&after, ENDS_VALUE);
    if (span_is_like(value, "Bearer") || span_is_like(value, "Basic") ||
        span_is_like(value, "Token")) {
        after = skipping(after, SPACES);
        value = take_value(&after, ENDS_VALUE);
        sign = sign < NAME_ENDS ? NAME_ENDS : sign;
    }
    if (offer(scan, name.at, sign, value))
        *rest = after;
}

/* The password of scheme://user:password@host, and the token of https://token@host. */
static void take_login(const struct secret_scan *scan, struct span scheme, struct span *rest) {
    struct span after = span_after(*rest, 3), login = take_until(&after, "/" ENDS_TEXT);
    const char *sign = memrchr(login.at, '@', login.len), *colon = memchr(login.at, ':', login.len);
    /* What follows the colon is not a port, so it is a password that holds a slash. */
    if (!sign && colon && *login.at != '[' &&
        skipping(span_after(login, (size_t)(colon + 1 - login.at)), "0123456789").len) {
        login.len += take_until(&after, ENDS_TEXT).len;
        sign = memchr(login.at, '@', login.len);
    }
    if (!sign)
        return;
    colon = colon && colon < sign ? colon : NULL;
    const char *start = colon ? colon + 1 : login.at;
    struct span value = {start, (size_t)(sign - start)};
    enum name_sign without_password = span_is_like(scheme, "https") ? NAME_HINTS : NAME_SILENT;
    if (offer(scan, scheme.at, colon ? NAME_SAYS : without_password, value))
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

/* curl's -u user:password. */
static void take_user(const struct secret_scan *scan, struct span flag, struct span *rest) {
    struct span after = value_after(flag, *rest), password = take_value(&after, ENDS_VALUE), user;
    span_split(&password, ":", &user);
    if (password.at && offer(scan, flag.at, NAME_HINTS, password))
        *rest = after;
}

enum { WORDS_BACK = 3 };

/* As in "incorrect API key provided: ...". `earlier` has the latest word first. */
static bool follows_a_name(const struct span earlier[WORDS_BACK], struct span word) {
    for (size_t i = 0; i < WORDS_BACK && earlier[i].at &&
                       !memchr(earlier[i].at, '\n', (size_t)(word.at - earlier[i].at));
         i++)
        if (secret_sign_of_name(earlier[i]) >= (i + 1 < WORDS_BACK ? NAME_ENDS : NAME_SAYS))
            return true;
    return false;
}

void secret_scan(const struct secret_scan *scan, struct span text, enum name_sign sign) {
    struct span earlier[WORDS_BACK] = {0};
    for (text = skipping(text, ENDS_WORD); text.len; text = skipping(text, ENDS_WORD)) {
        struct span word = take_until(&text, ENDS_WORD);
        if (offer_by_look(scan, word, sign))
            continue;
        if (scan->is_from_server && secret_is_opaque(word) && follows_a_name(earlier, word) &&
            offer(scan, word.at, NAME_MENTIONS, word))
            continue;
        memmove(earlier + 1, earlier, sizeof earlier - sizeof *earlier);
        *earlier = word;
        sign = value_after(word, text).len ? secret_sign_of_name(word) : NAME_SILENT;
        if (span_starts(text, "://"))
            take_login(scan, word, &text);
        else if (span_is(word, "-u") || span_is(word, "--user"))
            take_user(scan, word, &text);
        else if (sign >= NAME_MENTIONS)
            take_named(scan, word, sign, &text);
    }
}

size_t secret_scan_settled(struct span text) {
    size_t line = text.len;
    while (line && text.at[line - 1] != '\n' && text.at[line - 1] != '\r')
        line--;
    for (struct span rest = span_after(text, line);;) {
        const char *start = rest.at;
        rest = skipping(rest, SPACES);
        struct span chunk = take_until(&rest, SPACES);
        bool may_go_on = !rest.len;
        for (struct span word; span_split(&chunk, ENDS_WORD, &word);)
            may_go_on |= secret_sign_of_name(word) >= NAME_MENTIONS;
        if (may_go_on)
            return (size_t)(start - text.at);
    }
}
