/* An encoded request whose long stretches are not written out yet, so that it takes little memory
 * and can be read a piece at a time. */
#pragma once

#include <jansson.h>

#include "workload/request.h"

/* A part whose bytes belong before `text[at]`. */
struct body_insert {
    size_t at;
    struct part part;
};

/* Zeroed, it is empty. It borrows whatever its request borrowed, but not the request. */
struct body {
    struct buf text;
    struct body_insert *inserts;
    size_t insert_count;
    /* What the dialect has no place for. Every row is tried before a run, so the load has none. */
    struct buf refused; /* the first thing that would change the work */
    json_t *ignored;    /* if set, a list that gains the names of the rest */
};

/* Zeroed, it is at the start. */
struct body_cursor {
    size_t text_at;
    size_t insert, insert_at;
};

/* Copies `text`. */
void body_add_text(struct body *body, const char *text);
/* May borrow `bytes`. */
void body_add(struct body *body, struct span bytes);
/* Appends `opening`, and then the inside of a string in its quotes. */
void body_add_string(struct body *body, const char *opening, struct span text);
void body_refuse(struct body *body, const char *what, struct span name);
void body_add_message(struct body *body, const struct request *request,
                      const struct message *message);
/* Appends the next `bytes`, or more to finish a generated part. Returns whether any are left. */
bool body_read(const struct body *body, struct body_cursor *cursor, size_t bytes, struct buf *out);
/* The same, but it adds their length to `*len`, and borrowed bytes cost nothing. */
bool body_measure(const struct body *body, struct body_cursor *cursor, size_t bytes,
                  struct buf *scratch, size_t *len);
void body_fini(struct body *body);
