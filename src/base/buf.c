#include "base/buf.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

unsigned span_index_by(struct span name, const char *(*name_of)(unsigned value), unsigned count) {
    unsigned value = 0;
    while (value < count && !(name_of(value) && span_is(name, name_of(value))))
        value++;
    return value;
}

struct span span_trim(struct span span) {
    while (span.len && isspace((unsigned char)span.at[0]))
        span = span_after(span, 1);
    while (span.len && isspace((unsigned char)span.at[span.len - 1]))
        span.len--;
    return span;
}

bool span_split(struct span *rest, const char *separators, struct span *part) {
    if (!rest->at)
        return false;
    size_t len = 0;
    if (!separators[1]) {
        const char *found = memchr(rest->at, separators[0], rest->len);
        len = found ? (size_t)(found - rest->at) : rest->len;
    }
    while (len < rest->len && !(rest->at[len] && strchr(separators, rest->at[len])))
        len++;
    *part = (struct span){rest->at, len};
    *rest = len < rest->len ? span_after(*rest, len + 1) : (struct span){0};
    return true;
}

bool span_is_among(struct span word, const char *list) {
    for (struct span rest = span_of(list), known; word.len && span_split(&rest, " ", &known);)
        if (known.len == word.len && !strncasecmp(known.at, word.at, word.len))
            return true;
    return false;
}

char *span_copy(struct span span) { return must(strndup(span.len ? span.at : "", span.len)); }

char *buf_reserve(struct buf *buf, size_t more) {
    if (!buf->at || buf->len + more >= buf->cap) {
        size_t needed = buf->len + more + 1;
        buf->cap = needed > 2 * buf->cap ? needed : 2 * buf->cap;
        buf->at = resize(buf->at, buf->cap, 1);
    }
    return buf->at + buf->len;
}

void buf_add(struct buf *buf, struct span bytes) {
    if (!bytes.len)
        return;
    memcpy(buf_reserve(buf, bytes.len), bytes.at, bytes.len);
    buf->len += bytes.len;
}

void buf_add_text(struct buf *buf, const char *text) { buf_add(buf, span_of(text)); }

void buf_printf(struct buf *buf, const char *format, ...) {
    for (size_t needed = 64;;) {
        char *end = buf_reserve(buf, needed);
        va_list args;
        va_start(args, format);
        needed = (size_t)vsnprintf(end, buf->cap - buf->len, format, args);
        va_end(args);
        if (buf->len + needed < buf->cap) {
            buf->len += needed;
            return;
        }
    }
}

void buf_drop_front(struct buf *buf, size_t count) {
    buf->len -= count;
    if (buf->len)
        memmove(buf->at, buf->at + count, buf->len);
}

char *buf_text(struct buf *buf) {
    *buf_reserve(buf, 0) = '\0';
    return buf->at;
}

void buf_fini(struct buf *buf) {
    free(buf->at);
    *buf = (struct buf){0};
}
