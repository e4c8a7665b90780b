/* The "labels" of result.json. */
#pragma once

#include <jansson.h>

#include "base/lists.h"

/* `given` are KEY=VALUE, and win over the commit that CI names. A resumed run passes its `saved`
 * result, whose labels stay whatever job resumes it; any other passes NULL. */
json_t *labels_to_json(struct text_list given, const json_t *saved);
