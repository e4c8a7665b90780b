/* A run's setup in result.json, both ways. */
#pragma once

#include <jansson.h>

#include "recording/setup.h"

/* The members "case", "urls", "launches", "resumes", "platform" and "data". */
json_t *setup_to_json(const struct run_setup *setup);
/* From a whole result.json. */
void setup_from_json(struct run_setup *setup, const json_t *saved);
