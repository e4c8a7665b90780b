#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <openssl/asn1.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/secrets.h"

static bool is_control(unsigned long code) {
    bool reorders_text = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    bool is_barred_from_xml = (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff;
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders_text || is_barred_from_xml;
}

void text_add_clean(struct buf *out, struct span text, size_t max_bytes) {
    /* Mask first: a secret cut in two would no longer be recognised. */
    struct buf masked = {0};
    secrets_mask(&masked, text);
    size_t start = out->len;
    for (struct span rest = buf_span(&masked); rest.len;) {
        if (out->len - start >= max_bytes) {
            buf_add_text(out, "...");
            break;
        }
        unsigned long code = 0;
        int len =
            UTF8_getc((const unsigned char *)rest.at, rest.len < 4 ? (int)rest.len : 4, &code);
        size_t used = len > 0 ? (size_t)len : 1;
        if (len <= 0 || code > 0x10ffff)
            buf_add_text(out, "?");
        else
            buf_add(out, is_control(code) ? span_of(" ") : (struct span){rest.at, used});
        rest = span_after(rest, used);
    }
    buf_fini(&masked);
}

void text_add_foreign(struct buf *out, struct span text, size_t max_bytes) {
    struct buf masked = {0};
    secrets_mask_foreign(&masked, text, false);
    text_add_clean(out, buf_span(&masked), max_bytes);
    buf_fini(&masked);
}

void text_add_csv_cell(struct buf *out, const char *text) {
    struct buf clean = {0};
    text_add_clean(&clean, span_of(text), SIZE_MAX);
    struct span rest = span_trim(span_of(buf_text(&clean)));
    const char *quote = strpbrk(clean.at, ",;\"") ? "\"" : "";
    buf_add_text(out, quote);
    buf_add_text(out, rest.len && strchr("=+-@", rest.at[0]) ? "'" : "");
    for (struct span part; span_split(&rest, "\"", &part);) {
        buf_add(out, part);
        buf_add_text(out, rest.at ? "\"\"" : quote);
    }
    buf_fini(&clean);
}

void text_add_xml(struct buf *out, const char *text) {
    struct buf clean = {0};
    text_add_clean(&clean, span_of(text), SIZE_MAX);
    for (const char *at = buf_text(&clean); *at; at++)
        buf_printf(out, strchr("<>&\"'", *at) ? "&#%d;" : "%c", *at);
    buf_fini(&clean);
}

static bool follows(const char *start, const char *at, const char *word) {
    size_t len = strlen(word);
    return (size_t)(at - start) >= len && !strncasecmp(at - len, word, len);
}

/* Mentions, addresses, issue numbers and emoji are found after the Markdown is parsed, so a
 * backslash does not stop them. A zero-width space does. */
static bool would_link(const char *start, const char *at) {
    if (*at == ':') {
        size_t name = strspn(at + 1, "abcdefghijklmnopqrstuvwxyz0123456789_+-");
        bool ends_word = at > start && isalnum((unsigned char)at[-1]);
        return span_starts(span_of(at), "://") || (name && at[1 + name] == ':' && !ends_word);
    }
    bool numbers_issue = *at == '#' || *at == '!' || (*at == '-' && follows(start, at, "GH"));
    return *at == '@' || (*at == '.' && follows(start, at, "www")) ||
           (numbers_issue && isdigit((unsigned char)at[1]));
}

void text_add_markdown(struct buf *out, struct span text) {
    struct buf clean = {0};
    text_add_clean(&clean, text, SIZE_MAX);
    for (const char *at = buf_text(&clean); *at; at++) {
        bool within_word =
            at > clean.at && isalnum((unsigned char)at[-1]) && isalnum((unsigned char)at[1]);
        if (would_link(clean.at, at))
            buf_printf(out, "&#%d;&#8203;", *at);
        else if (strchr("<>&", *at))
            buf_printf(out, "&#%d;", *at);
        else
            buf_printf(out,
                       strchr("\\`*[]|~#$!", *at) || (*at == '_' && !within_word) ? "\\%c" : "%c",
                       *at);
    }
    buf_fini(&clean);
}

void text_add_shell_word(struct buf *out, const char *word) {
    struct buf masked = {0};
    secrets_mask(&masked, span_of(word)); /* quoting could disguise a secret */
    bool is_plain = masked.len;
    for (const char *at = buf_text(&masked); *at; at++)
        is_plain &= isalnum((unsigned char)*at) || strchr("_-+=:,./@%", *at);
    const char *quote = is_plain ? "" : "'";
    buf_add_text(out, quote);
    for (struct span rest = buf_span(&masked), part; span_split(&rest, "'", &part);) {
        buf_add(out, part);
        buf_add_text(out, rest.at ? "'\\''" : quote);
    }
    buf_fini(&masked);
}

void text_add_shell_command(struct buf *out, char *const *words) {
    for (char *const *word = words; word && *word; word++) {
        char *masked = secrets_masked_word(*word);
        buf_add_text(out, word == words ? "" : " ");
        text_add_shell_word(out, masked);
        free(masked);
    }
}

void text_add_percent_encoded(struct buf *out, const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        buf_printf(out, isalnum(*at) || strchr("-._~", *at) ? "%c" : "%%%02X", *at);
}

void text_add_percent_decoded(struct buf *out, struct span text) {
    for (size_t i = 0; i < text.len; i++) {
        char byte = text.at[i];
        if (byte == '%' && i + 2 < text.len) {
            int high = OPENSSL_hexchar2int((unsigned char)text.at[i + 1]);
            int low = OPENSSL_hexchar2int((unsigned char)text.at[i + 2]);
            if (high >= 0 && low >= 0) {
                byte = (char)(high * 16 + low);
                i += 2;
            }
        }
        buf_add(out, (struct span){&byte, 1});
    }
}

void text_add_decimal(struct buf *out, int64_t value, int decimals) {
    char digits[32], *at = digits + sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    for (int place = 0; rest || place <= (value ? decimals : 0); place++, rest /= 10) {
        if (place && place == decimals)
            *--at = '.';
        *--at = (char)('0' + rest % 10);
    }
    if (value < 0)
        *--at = '-';
    buf_add(out, (struct span){at, (size_t)(digits + sizeof digits - at)});
}

struct short_text text_duration(int64_t duration_ns) {
    struct short_text out;
    long seconds = lround(ns_to_s(duration_ns));
    if (duration_ns < NS_PER_S)
        snprintf(out.text, sizeof out.text, "%.3g ms", fmin(ns_to_ms(duration_ns), 999));
    else if (seconds < 100)
        snprintf(out.text, sizeof out.text, "%.3g s", round(ns_to_s(duration_ns) * 10) / 10);
    else if (seconds % 60)
        snprintf(out.text, sizeof out.text, "%d min %d s", (int)(seconds / 60),
                 (int)(seconds % 60));
    else
        snprintf(out.text, sizeof out.text, "%d min", (int)(seconds / 60));
    return out;
}

struct short_text text_figure(double value) {
    struct short_text out = {"-"};
    double size = fabs(value);
    int decimals = size >= 0.9995 ? 2 : 3;
    if (size >= 99.95 || size == 0)
        decimals = 0;
    else if (size >= 9.995)
        decimals = 1;
    else if (size < 0.01 && fabs(size * 1e3 - round(size * 1e3)) > 1e-9)
        decimals = 5;
    if (isfinite(value))
        snprintf(out.text, sizeof out.text, "%.*f", decimals, value);
    return out;
}

size_t text_columns(struct span text) {
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++)
        count += ((unsigned char)text.at[i] & 0xc0) != 0x80;
    return count;
}
