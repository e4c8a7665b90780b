/* A JSON file that can say on which line each of its values stands. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/error.h"

struct json_file {
    const char *path;
    struct buf text;
    json_t *documents; /* one, or one per line */
};

/* Python's NaN and Infinity read as an empty list. Call json_file_fini whatever it returns. */
bool json_file_read(struct json_file *file, const char *path, struct error *err);
/* Puts the file's name and the line of `value` before the message. Returns false. */
bool json_file_blame(const struct json_file *file, const json_t *value, struct error *err);
void json_file_fini(struct json_file *file);

#define fail_in(file, value, err, ...) \
    (error_set(err, ERROR_INPUT, __VA_ARGS__), json_file_blame(file, value, err), failed())
