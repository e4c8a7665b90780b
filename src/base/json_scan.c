#include "base/json_scan.h"

#include <ctype.h>
#include <stdlib.h>

static bool give_up(struct json_scan *scan) {
    scan->broken = true;
    scan->at = scan->end;
    return false;
}

static inline char peek(struct json_scan *scan) {
    for (; scan->at < scan->end; scan->at++) {
        char next = *scan->at;
        if (next > ' ' || (next != ' ' && next != '\n' && next != '\r' && next != '\t'))
            return next;
    }
    return 0;
}

char json_scan_peek(struct json_scan *scan) { return peek(scan); }

static inline bool take(struct json_scan *scan, char wanted) {
    if (peek(scan) != wanted)
        return false;
    scan->at++;
    return true;
}

/* The next quote or backslash, eight bytes at a time. */
static inline const char *find_string_break(const char *at, const char *end) {
    const uint64_t ones = UINT64_MAX / 255, highs = ones * 128;
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, 8);
        uint64_t quotes = word ^ (ones * '"'), slashes = word ^ (ones * '\\');
        uint64_t hits = (((quotes - ones) & ~quotes) | ((slashes - ones) & ~slashes)) & highs;
        if (hits)
            return at + __builtin_ctzll(hits) / 8; /* both our targets are little-endian */
    }
    while (at < end && *at != '"' && *at != '\\')
        at++;
    return at;
}

/* The escape's length, or 0 if it is not one. */
static size_t escape_length(const char *at, const char *end) {
    if (end - at < 2 || !at[1])
        return 0;
    if (at[1] != 'u')
        return strchr("\"\\/bfnrt", at[1]) ? 2 : 0;
    for (int i = 2; i < 6; i++)
        if (end - at <= i || !isxdigit((unsigned char)at[i]))
            return 0;
    return 6;
}

/* At the opening quote. */
static inline bool read_string(struct json_scan *scan, struct span *text, bool *has_escapes) {
    const char *start = scan->at + 1;
    for (const char *at = start; (at = find_string_break(at, scan->end)) < scan->end;) {
        if (*at == '"') {
            *text = (struct span){start, (size_t)(at - start)};
            scan->at = at + 1;
            return true;
        }
        size_t len = escape_length(at, scan->end);
        if (!len)
            break;
        at += len;
        *has_escapes = true;
    }
    return give_up(scan);
}

/* The keys that we look for are short and plain ASCII, so only \u escapes of those matter. */
static struct span unescape_key(struct json_scan *scan, struct span key) {
    size_t len = 0;
    for (size_t i = 0; i < key.len; i++) {
        char next = key.at[i];
        if (len == sizeof scan->key || (next == '\\' && !span_starts(span_after(key, i), "\\u00")))
            return key;
        if (next == '\\') {
            next = (char)strtol((char[]){key.at[i + 4], key.at[i + 5], 0}, NULL, 16);
            i += 5;
        }
        scan->key[len++] = next;
    }
    return (struct span){scan->key, len};
}

static inline bool take_word(struct json_scan *scan, const char *word) {
    if (!span_starts((struct span){scan->at, (size_t)(scan->end - scan->at)}, word))
        return false;
    scan->at += strlen(word);
    return true;
}

static inline bool take_digits(struct json_scan *scan) {
    const char *start = scan->at, *at = start;
    while (at < scan->end && *at >= '0' && *at <= '9')
        at++;
    scan->at = at;
    return at > start;
}

static bool skip_number(struct json_scan *scan) {
    take_word(scan, "-");
    if (!take_word(scan, "0") && !take_digits(scan))
        return take_word(scan, "Infinity") || take_word(scan, "NaN") || give_up(scan);
    if (take_word(scan, ".") && !take_digits(scan))
        return give_up(scan);
    if (!take_word(scan, "e") && !take_word(scan, "E"))
        return true;
    if (!take_word(scan, "+"))
        take_word(scan, "-");
    return take_digits(scan) || give_up(scan);
}

static inline bool descend(struct json_scan *scan) {
    scan->at++;
    scan->just_entered = true;
    return ++scan->depth <= JSON_SCAN_MAX_DEPTH || give_up(scan);
}

static inline bool has_more(struct json_scan *scan, char closer) {
    bool first = scan->just_entered;
    scan->just_entered = false;
    if (take(scan, closer)) {
        scan->depth--;
        return false;
    }
    return first || take(scan, ',') || give_up(scan);
}

bool json_scan_element(struct json_scan *scan) { return has_more(scan, ']'); }

bool json_scan_member(struct json_scan *scan, struct span *key) {
    bool has_escapes = false;
    if (!has_more(scan, '}'))
        return false;
    if (peek(scan) != '"' || !read_string(scan, key, &has_escapes) || !take(scan, ':'))
        return give_up(scan);
    if (has_escapes)
        *key = unescape_key(scan, *key);
    return true;
}

void json_scan_skip(struct json_scan *scan) {
    struct span text;
    switch (peek(scan)) {
    case '"':
        read_string(scan, &text, &(bool){false});
        break;
    case '{':
        for (descend(scan); json_scan_member(scan, &text);)
            json_scan_skip(scan);
        break;
    case '[':
        for (descend(scan); json_scan_element(scan);)
            json_scan_skip(scan);
        break;
    default:
        if (!take_word(scan, "null") && !take_word(scan, "true") && !take_word(scan, "false"))
            skip_number(scan);
    }
}

struct span json_scan_raw(struct json_scan *scan) {
    peek(scan);
    const char *start = scan->at;
    json_scan_skip(scan);
    return (struct span){start, (size_t)(scan->at - start)};
}

static bool skip_other(struct json_scan *scan) {
    json_scan_skip(scan);
    return false;
}

bool json_scan_enter(struct json_scan *scan, char bracket) {
    return peek(scan) == bracket ? descend(scan) : skip_other(scan);
}

bool json_scan_string(struct json_scan *scan, struct span *escaped) {
    return peek(scan) == '"' ? read_string(scan, escaped, &(bool){false}) : skip_other(scan);
}

bool json_scan_number(struct json_scan *scan, double *value) {
    enum { EXACT_DIGITS = 15 };
    char first = peek(scan), text[64];
    const char *start = scan->at;
    if (first != '-' && (first < '0' || first > '9'))
        return skip_other(scan);
    size_t len = skip_number(scan) ? (size_t)(scan->at - start) : sizeof text, read = 0;
    if (len >= sizeof text)
        return false;
    /* A short decimal is one exact number over another, which rounds as strtod would. */
    double digits = 0, divisor = 0;
    for (; read < len && (start[read] == '.' || (start[read] >= '0' && start[read] <= '9'));
         read++) {
        digits = start[read] == '.' ? digits : digits * 10 + (start[read] - '0');
        divisor = start[read] == '.' ? 1 : divisor * 10;
    }
    *value = divisor > 0 ? digits / divisor : digits;
    if (read < len || len > EXACT_DIGITS) {
        memcpy(text, start, len);
        text[len] = '\0';
        *value = strtod(text, NULL);
    }
    return true;
}

bool json_scan_finished(struct json_scan *scan) {
    peek(scan);
    return !scan->broken && scan->at == scan->end;
}

void json_add_embedded(struct buf *out, struct span escaped) {
    static const char names[] = "bfnrt", characters[] = "\b\f\n\r\t";
    for (const char *at = escaped.at, *end = at + escaped.len; at < end;) {
        const char *slash = memchr(at, '\\', (size_t)(end - at));
        size_t len = slash ? escape_length(slash, end) : 0;
        buf_add(out, (struct span){at, (size_t)((len ? slash : end) - at)});
        if (!len)
            return;
        const char *name = strchr(names, slash[1]);
        long code = name ? characters[name - names] : slash[1];
        if (slash[1] == 'u')
            code = strtol((char[]){slash[2], slash[3], slash[4], slash[5], 0}, NULL, 16);
        buf_add(out,
                code < 0x80 ? (struct span){&(char){(char)code}, 1} : (struct span){slash, len});
        at = slash + len;
    }
}

void json_add_compact(struct buf *out, struct span json) {
    struct json_scan scan = json_scan_of(json);
    for (char next; (next = peek(&scan));)
        buf_add(out, next == '"' ? json_scan_raw(&scan) : (struct span){scan.at++, 1});
}

struct span json_member_among(struct span object, const char *keys) {
    struct json_scan scan = json_scan_of(object);
    struct span key;
    for (bool entered = peek(&scan) == '{' && descend(&scan);
         entered && json_scan_member(&scan, &key);) {
        bool is_wanted = span_is_among(key, keys);
        struct span value = json_scan_raw(&scan);
        if (is_wanted && !scan.broken && !span_is(value, "null"))
            return value;
    }
    return span_of("");
}
