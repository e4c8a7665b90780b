#include "base/secrets.h"

#include <ctype.h>
#include <jansson.h>
#include <strings.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

/* Masking every "x" in a log would hide the log, not the key. */
enum { SHORTEST_SECRET = 4, SHORTEST_GUESSED_SECRET = 8 };

/* llama.cpp has flags such as -ngl and -hft, which is its token. */
enum { LONGEST_SHORT_FLAG = 6 };

static const char **secrets;
static size_t secret_count;
static bool starts_a_secret[256];

static void remember(struct span value) {
    for (size_t i = 0; i < secret_count; i++)
        if (span_is(value, secrets[i]))
            return;
    secrets = resize(secrets, secret_count + 2, sizeof *secrets);
    secrets[secret_count++] = span_copy(value);
    secrets[secret_count] = NULL;
    starts_a_secret[(unsigned char)value.at[0]] = true;
}

void secrets_add(struct span value) {
    value = span_trim(value);
    if (value.len < SHORTEST_SECRET)
        return;
    remember(value);
    /* As a server would echo it inside JSON. */
    struct buf escaped = {0};
    for (size_t i = 0; i < value.len; i++)
        buf_printf(&escaped, strchr("\"\\/", value.at[i]) ? "\\%c" : "%c", value.at[i]);
    remember(buf_span(&escaped));
    buf_fini(&escaped);
    /* As a server would read it from a URL. */
    struct buf decoded = {0};
    text_add_percent_decoded(&decoded, value);
    if (strlen(buf_text(&decoded)) >= SHORTEST_SECRET)
        remember(span_of(decoded.at));
    buf_fini(&decoded);
}

const char *const *secrets_list(void) {
    static const char *const none[] = {NULL};
    return secrets ? secrets : none;
}

/* Only the end counts: HF_TOKEN is a secret; --max-tokens and --api-key-file are not. */
bool secrets_name_is_secret(struct span name) {
    static const char *const endings[] = {
        "key",         "keys",       "token",     "secret",        "password",
        "passwd",      "auth",       "cookie",    "authorization", "sig",
        "credentials", "credential", "signature", "passphrase",    "-hft"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t len = strlen(endings[i]);
        if (name.len >= len && !strncasecmp(name.at + name.len - len, endings[i], len))
            return true;
    }
    return false;
}

static void add_each(struct span values) {
    for (struct span value; span_split(&values, ",", &value);)
        secrets_add(value);
}

/* The password of each scheme://user:password@host, and the token of https://token@host. */
static void find_url_passwords(struct span text) {
    for (const char *mark; (mark = memmem(text.at, text.len, "://", 3));) {
        bool is_https = mark - text.at >= 5 && !strncasecmp(mark - 5, "https", 5);
        text = span_after(text, (size_t)(mark - text.at) + 3);
        struct span rest = text, authority;
        span_split(&rest, "/ \"'", &authority);
        const char *colon = memchr(authority.at, ':', authority.len);
        const char *sign = memrchr(authority.at, '@', authority.len);
        if (colon && sign > colon)
            secrets_add((struct span){colon + 1, (size_t)(sign - colon - 1)});
        else if (is_https && sign && sign - authority.at >= SHORTEST_GUESSED_SECRET)
            secrets_add((struct span){authority.at, (size_t)(sign - authority.at)});
    }
}

/* A value in quotes may go on past its first word. */
static void add_if_quoted(struct span word, struct span whole) {
    char before = word.at[-1];
    const char *end = memchr(word.at, before, whole.len - (size_t)(word.at - whole.at));
    if (end && (before == '"' || before == '\''))
        secrets_add((struct span){word.at, (size_t)(end - word.at)});
}

/* All of a header's value, and each part that a server may quote alone, such as one cookie. */
static void find_in_header(struct span value) {
    struct span name;
    span_split(&value, ": ", &name);
    if (!value.at || value.at[-1] != ':' || !secrets_name_is_secret(name))
        return;
    secrets_add(value);
    for (struct span part; span_split(&value, " ;=", &part);)
        if (part.len >= SHORTEST_GUESSED_SECRET)
            secrets_add(part);
}

static void find_in_prose(struct span text) {
    const struct span whole = text;
    find_url_passwords(text);
    bool value_is_next = false;
    for (struct span word; span_split(&text, " \t\n\"'&?;{}", &word);) {
        if (!word.len || span_is(word, ":") || span_is(word, "Bearer") || span_is(word, "Basic"))
            continue;
        if (value_is_next && !span_starts(word, "--")) {
            add_each(word);
            add_if_quoted(word, whole);
        }
        value_is_next = false;
        for (struct span name; word.at && span_split(&word, "=:", &name);) {
            if (!secrets_name_is_secret(name))
                continue;
            value_is_next = !word.len;
            add_each(word);
            break;
        }
    }
}

/* Everything beneath a secret-looking key is one, in lists and objects too. */
static void find_in_json(json_t *value, bool is_secret) {
    const char *key;
    size_t index;
    json_t *member;
    json_object_foreach (value, key, member)
        find_in_json(member, is_secret || secrets_name_is_secret(span_of(key)));
    json_array_foreach (value, index, member)
        find_in_json(member, is_secret);
    char *number =
        is_secret && json_is_integer(value) ? format_text("%lld", json_integer_value(value)) : NULL;
    const char *text = number ? number : json_string_value(value);
    if (text)
        secrets_find_in(span_of(text));
    if (text && is_secret) {
        secrets_add(span_of(text));
        for (struct span rest = span_of(text), part; span_split(&rest, " ,", &part);)
            if (part.len >= SHORTEST_GUESSED_SECRET)
                secrets_add(part);
    }
    free(number);
}

void secrets_find_in(struct span text) {
    for (const char *brace; (brace = memchr(text.at, '{', text.len));) {
        struct span before = {text.at, (size_t)(brace - text.at)};
        json_error_t end;
        json_t *json = json_loadb(brace, text.len - before.len, JSON_DISABLE_EOF_CHECK, &end);
        if (!json)
            break;
        text = span_after(text, before.len + (size_t)end.position);
        find_in_prose(before);
        while (before.len && strchr("=: '", before.at[before.len - 1]))
            before.len--;
        find_in_json(json, secrets_name_is_secret(before));
        json_decref(json);
    }
    find_in_prose(text);
}

void secrets_find_in_words(char *const *words) {
    bool in_values = false, after_flag = false, after_scheme = false;
    for (; *words; words++) {
        struct span word = span_of(*words), value = word, name;
        secrets_find_in(word);
        find_in_header(word);
        if (after_scheme) /* of a header that lost its quotes */
            secrets_add(word);
        after_scheme = span_is(word, "Bearer");
        span_split(&value, "=", &name);
        /* A secret may start with a dash, so its flag's first value is rarely another flag. */
        bool is_short = in_values && after_flag ? word.len == 2 : word.len <= LONGEST_SHORT_FLAG;
        bool is_flag = span_starts(word, "--") || (span_starts(word, "-") && is_short);
        after_flag = is_flag;
        if (in_values && !is_flag)
            value = word; /* vLLM's --api-key takes several */
        else if (!secrets_name_is_secret(name) || memchr(name.at, ' ', name.len))
            value = span_of("");
        in_values = is_flag ? !value.at : in_values;
        secrets_add(value);
        add_each(value);
    }
}

void secrets_find_in_environment(void) {
    for (char **entry = environ; *entry; entry++) {
        struct span value = span_of(*entry), name;
        span_split(&value, "=", &name);
        if (value.len < SHORTEST_GUESSED_SECRET)
            continue;
        find_url_passwords(value);
        if (secrets_name_is_secret(name))
            secrets_add(value);
    }
}

size_t secrets_mask(struct buf *out, struct span text, bool more_to_come) {
    size_t copied = 0, at = 0;
    for (bool undecided = false; at < text.len;) {
        struct span rest = span_after(text, at);
        size_t longest = 0;
        for (size_t i = 0; starts_a_secret[(unsigned char)rest.at[0]] && i < secret_count; i++) {
            size_t len = strlen(secrets[i]);
            if (len > rest.len)
                undecided |= more_to_come && !memcmp(rest.at, secrets[i], rest.len);
            else if (len > longest && !memcmp(rest.at, secrets[i], len))
                longest = len;
        }
        if (undecided)
            break;
        if (longest) {
            buf_add(out, (struct span){text.at + copied, at - copied});
            buf_add_text(out, SECRET_MASK);
            copied = at + longest;
        }
        at += longest ? longest : 1;
    }
    buf_add(out, (struct span){text.at + copied, at - copied});
    return at;
}
