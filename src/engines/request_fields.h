/* The fields of a request that shape its generation, in OpenAI's API and the engines' additions. */
#pragma once

#include "base/buf.h"

/* What a request's fields mean for what else is sent, and for how its reply is read. */
enum request_trait {
    NAMES_MODEL = 1,
    SETS_IGNORE_EOS = 2,
    HAS_GRAMMAR = 4, /* or a schema, or a tool that it must call */
    HAS_TOOLS = 8,
    ASKS_FOR_SEVERAL = 16, /* choices */
};

struct request_field {
    const char *name;
    const char *kinds; /* of its value, by first character; 0 is any number and t either boolean */
    unsigned trait;    /* which it gives a request, unless its value asks for nothing */
};

/* Ignores letter case, spaces, hyphens and underscores. NULL if it is no such field. */
const struct request_field *request_field_named(struct span name);
/* Whether `value`, which is JSON, has the field's type. If not, it is only a data set's note. */
bool request_field_takes(const struct request_field *field, struct span value);
unsigned request_field_traits(const struct request_field *field, struct span value);
