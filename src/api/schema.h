/* The JSON schema that --schema names. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Takes the schema out of any wrapping that a request has around it. The caller releases it. */
json_t *schema_read(const char *path, struct error *err);
