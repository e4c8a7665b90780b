#include "api/body.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

void body_add_text(struct body *body, const char *text) { buf_add_text(&body->text, text); }

static void add_part(struct body *body, const struct part *part) {
    if (part->generate || part->bytes.len > sizeof *body->inserts)
        APPEND(body->inserts, body->insert_count) = (struct body_insert){body->text.len, *part};
    else
        buf_add(&body->text, part->bytes);
}

void body_add(struct body *body, struct span bytes) {
    add_part(body, &(struct part){.bytes = bytes});
}

void body_add_string(struct body *body, const char *opening, struct span text) {
    body_add_text(body, opening);
    body_add_text(body, "\"");
    body_add(body, text);
    body_add_text(body, "\"");
}

void body_refuse(struct body *body, const char *what, struct span name) {
    enum { MOST_NAME_BYTES = 120 };
    if (body->refused.len)
        return;
    buf_add_text(&body->refused, what);
    text_add_clean(&body->refused, name, MOST_NAME_BYTES);
}

void body_add_message(struct body *body, const struct request *request,
                      const struct message *message) {
    for (size_t i = 0; i < message->part_count; i++)
        add_part(body, &request->parts[message->first_part + i]);
}

/* Goes on from `*at` until `out` is `full_len` long. Returns whether `bytes` is used up. */
static bool copy_some(struct span bytes, size_t *at, size_t full_len, struct buf *out) {
    size_t room = full_len > out->len ? full_len - out->len : 0;
    size_t len = bytes.len - *at < room ? bytes.len - *at : room;
    buf_add(out, (struct span){bytes.at + *at, len});
    *at += len;
    return *at == bytes.len;
}

bool body_read(const struct body *body, struct body_cursor *cursor, size_t bytes, struct buf *out) {
    size_t full_len = bytes < SIZE_MAX - out->len ? out->len + bytes : SIZE_MAX;
    struct span text = buf_span(&body->text);
    for (; cursor->insert < body->insert_count; cursor->insert++, cursor->insert_at = 0) {
        const struct body_insert *insert = &body->inserts[cursor->insert];
        copy_some((struct span){text.at, insert->at}, &cursor->text_at, full_len, out);
        if (out->len >= full_len)
            return true;
        if (insert->part.generate)
            insert->part.generate(&insert->part, out);
        else if (!copy_some(insert->part.bytes, &cursor->insert_at, full_len, out))
            return true;
    }
    return !copy_some(text, &cursor->text_at, full_len, out);
}

bool body_measure(const struct body *body, struct body_cursor *cursor, size_t bytes,
                  struct buf *scratch, size_t *len) {
    for (scratch->len = 0; cursor->insert < body->insert_count && scratch->len < bytes;
         cursor->insert++, cursor->insert_at = 0) {
        const struct part *part = &body->inserts[cursor->insert].part;
        if (part->generate)
            part->generate(part, scratch);
        else
            *len += part->bytes.len - cursor->insert_at;
    }
    *len += scratch->len + body->text.len - cursor->text_at;
    cursor->text_at = body->text.len;
    return cursor->insert < body->insert_count;
}

void body_fini(struct body *body) {
    buf_fini(&body->text);
    buf_fini(&body->refused);
    free(body->inserts);
    *body = (struct body){0};
}
