#include "input/json_pick.h"

#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/json_scan.h"

void json_shape_add(json_t *shape, struct span path) {
    for (struct span key; span_split(&path, ".", &key);) {
        char *name = span_copy(key);
        if (!json_object_get(shape, name))
            json_object_set_new(shape, name, path.at ? json_object() : json_true());
        shape = json_object_get(shape, name);
        free(name);
    }
}

json_t *json_shape_of(const char *paths) {
    json_t *shape = json_object();
    for (struct span rest = span_of(paths), path; span_split(&rest, " ", &path);)
        json_shape_add(shape, path);
    return shape;
}

static json_t *take_whole(struct json_scan *scan) {
    const double largest_exact = 0x1p53;
    struct span raw = json_scan_raw(scan);
    struct json_scan again = json_scan_of(raw);
    double number;
    if (scan->broken)
        return NULL;
    if (span_is(raw, "null"))
        return json_null();
    if (raw.at[0] == '"' && !memchr(raw.at, '\\', raw.len))
        return json_stringn(raw.at + 1, raw.len - 2);
    if (!strchr("{[\"", raw.at[0]) && json_scan_number(&again, &number))
        return memchr(raw.at, '.', raw.len) || number != floor(number) ||
                       fabs(number) > largest_exact
                   ? json_real(number)
                   : json_integer((json_int_t)number);
    return json_loadb(raw.at, raw.len, JSON_DECODE_ANY, NULL);
}

static json_t *pick(struct json_scan *scan, const json_t *shape, struct buf *name);

/* `name` is scratch space. */
static bool pick_members(struct json_scan *scan, const json_t *shape, struct buf *name,
                         json_t *object) {
    const json_t *any = json_object_get(shape, "*");
    for (struct span key; json_scan_member(scan, &key);) {
        name->len = 0;
        buf_add(name, key);
        const json_t *inner = any ? any : json_object_get(shape, buf_text(name));
        if (!inner) {
            json_scan_skip(scan);
            continue;
        }
        char *kept = span_copy(key);
        bool ok = !json_object_set_new(object, kept, pick(scan, inner, name));
        free(kept);
        if (!ok)
            return false;
    }
    return true;
}

static json_t *pick(struct json_scan *scan, const json_t *shape, struct buf *name) {
    char bracket = json_scan_peek(scan);
    if (!json_is_object(shape) || (bracket != '{' && bracket != '['))
        return take_whole(scan);
    json_t *value = bracket == '{' ? json_object() : json_array();
    bool ok = json_scan_enter(scan, bracket) &&
              (bracket == '[' || pick_members(scan, shape, name, value));
    while (ok && bracket == '[' && json_scan_element(scan))
        ok = !json_array_append_new(value, pick(scan, shape, name));
    if (ok)
        return value;
    json_decref(value);
    return NULL;
}

json_t *json_pick(struct span text, const json_t *shape) {
    struct json_scan scan = json_scan_of(text);
    struct buf name = {0};
    json_t *value = pick(&scan, shape, &name);
    buf_fini(&name);
    if (json_scan_finished(&scan))
        return value;
    json_decref(value);
    return NULL;
}
