/* The "answers" of a result.json, and the fingerprints in it, which a baseline also stores. */
#pragma once

#include <jansson.h>

#include "analysis/answers.h"

/* NULL if there was no check. */
json_t *answers_to_json(const struct answer_check *answers);
/* NULL if nothing was judged. */
json_t *answers_verdict_to_json(const struct answers_verdict *verdict);
void answers_from_json(struct answer_check *answers, const json_t *json);

/* NULL if there are none. */
json_t *answer_fingerprints_to_json(const struct answer_fingerprints *fingerprints);
/* False if any is damaged. Finish `fingerprints` whatever it returns. */
bool answer_fingerprints_from_json(struct answer_fingerprints *fingerprints, const json_t *json);
