/* Building the JSON that we save: no secrets, no invalid text, and null for what is unknown. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/memory.h"

/* Clean text; null for NULL. */
json_t *text_to_json(const char *text);
/* A copy of `value` whose strings are all clean. */
json_t *json_cleaned(const json_t *value);
/* null for NaN and the infinities. */
json_t *number_to_json(double value);

struct json_member {
    const char *key;
    json_t *value; /* the object takes it over */
};

json_t *json_of_members(const struct json_member *members, size_t count);
/* OBJECT_OF({"key", value}, ...) keeps each key beside its value. */
#define OBJECT_OF(...)                                   \
    json_of_members((struct json_member[]){__VA_ARGS__}, \
                    COUNT_OF(((struct json_member[]){__VA_ARGS__})))

/* Appends `value` as text, and releases it. */
void json_add_text(struct buf *out, json_t *value, size_t flags);
