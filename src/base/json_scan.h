/* Walks JSON in place, with no allocation. It checks the grammar but not the UTF-8, and it takes
 * NaN and Infinity, which Python servers write. After a fault every call does nothing. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

enum { JSON_SCAN_MAX_DEPTH = 128 };

struct json_scan {
    const char *at, *end;
    int depth;
    bool broken;
    bool just_entered;
    char key[32]; /* holds a key that had escapes */
};

static inline struct json_scan json_scan_of(struct span text) {
    return (struct json_scan){.at = text.at, .end = text.at + text.len};
}

/* The first character of the next value, or 0. */
char json_scan_peek(struct json_scan *scan);

/* Each of these consumes one value. A value of another type is skipped, and gives false. */
bool json_scan_enter(struct json_scan *scan, char bracket);
bool json_scan_string(struct json_scan *scan, struct span *escaped);
bool json_scan_number(struct json_scan *scan, double *value);
void json_scan_skip(struct json_scan *scan);
/* Skips a value of any type, and returns its text. */
struct span json_scan_raw(struct json_scan *scan);

/* After json_scan_enter: true while a value follows, which the caller must use up. */
bool json_scan_member(struct json_scan *scan, struct span *key);
bool json_scan_element(struct json_scan *scan);

/* Whether the text was one well-formed value. */
bool json_scan_finished(struct json_scan *scan);

/* The JSON of the object's first member that is not null and has one of the keys, which have
 * spaces between them. Empty if there is none. */
struct span json_member_among(struct span object, const char *keys);
/* The inside of a string, with its escapes. Any other value stands for itself. */
static inline struct span json_unquoted(struct span value) {
    return value.len > 1 && value.at[0] == '"' ? (struct span){value.at + 1, value.len - 2} : value;
}

static inline struct span json_text_among(struct span object, const char *keys) {
    return json_unquoted(json_member_among(object, keys));
}

/* Appends the JSON that the inside of a string holds. Characters beyond ASCII stay escaped, which
 * is right wherever JSON may have them. */
void json_add_embedded(struct buf *out, struct span escaped);
/* Appends well-formed JSON, or a run of its values or members, without the space between them. */
void json_add_compact(struct buf *out, struct span json);

static inline bool json_scan_is_too_deep(struct span text) {
    struct json_scan scan = json_scan_of(text);
    json_scan_skip(&scan);
    return scan.depth > JSON_SCAN_MAX_DEPTH;
}
