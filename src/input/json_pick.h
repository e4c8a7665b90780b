/* Reads some members of a large JSON text, many times faster than parsing all of it. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/* A shape is an object whose keys are the members to keep. Each has a shape for its value, or true
 * for all of it. The key "*" stands for any, and a list's shape is that of its elements. */
void json_shape_add(json_t *shape, struct span path);
/* `paths`, such as "server.model", have spaces between them. */
json_t *json_shape_of(const char *paths);
/* NULL unless `text` is one well-formed value. */
json_t *json_pick(struct span text, const json_t *shape);
