/* The "server_side" object of a point. */
#pragma once

#include <jansson.h>

#include "analysis/server_side.h"

json_t *server_side_to_json(const struct server_side *side);
