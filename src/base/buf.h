/* Borrowed bytes (span) and owned, growing bytes (buf). A zeroed buf is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

struct span {
    const char *at;
    size_t len;
};

struct buf {
    char *at;
    size_t len, cap;
};

static inline struct span span_of(const char *text) { return (struct span){text, strlen(text)}; }

static inline bool span_starts(struct span span, const char *prefix) {
    size_t len = strlen(prefix);
    return span.len >= len && !memcmp(span.at, prefix, len);
}

static inline bool span_is(struct span span, const char *text) {
    return span.len == strlen(text) && span_starts(span, text);
}

/* Like span_is, but ignores case. */
static inline bool span_is_like(struct span span, const char *text) {
    return span.len == strlen(text) && !strncasecmp(span.at, text, span.len);
}

static inline struct span span_after(struct span span, size_t skipped) {
    return (struct span){span.at + skipped, span.len - skipped};
}

static inline struct span span_without_bom(struct span text) {
    return span_starts(text, "\xef\xbb\xbf") ? span_after(text, 3) : text;
}

/* The index below `count` for which `name_of` gives `name`, or `count` if there is none. */
unsigned span_index_by(struct span name, const char *(*name_of)(unsigned value), unsigned count);

struct span span_trim(struct span span);
/* Takes the text up to the next separator off `rest`. False once all of it has been taken. */
bool span_split(struct span *rest, const char *separators, struct span *part);
/* Whether `word` is in a space-separated list, ignoring case. An empty word never is. */
bool span_is_among(struct span word, const char *list);
char *span_copy(struct span span);

static inline struct span buf_span(const struct buf *buf) {
    return (struct span){buf->at ? buf->at : "", buf->len};
}

/* Makes room for `more` bytes and a terminator, and returns where they go. */
char *buf_reserve(struct buf *buf, size_t more);
void buf_add(struct buf *buf, struct span bytes);
void buf_add_text(struct buf *buf, const char *text);
__attribute__((format(printf, 2, 3))) void buf_printf(struct buf *buf, const char *format, ...);
void buf_drop_front(struct buf *buf, size_t count);
/* Terminates the contents. The buf still owns them. */
char *buf_text(struct buf *buf);
void buf_fini(struct buf *buf);
