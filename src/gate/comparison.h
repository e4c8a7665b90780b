/* The outcome of a gate, as the JSON that `--format json` prints. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* The later, the graver. */
enum verdict {
    VERDICT_PASS,
    VERDICT_IMPROVED,
    VERDICT_INCONCLUSIVE,
    VERDICT_TOO_FAST,
    VERDICT_MISSING,
    VERDICT_REGRESSED,
    VERDICT_INVALID,
    VERDICT_REFUSED,
};

const char *verdict_name(enum verdict verdict);
/* Of a row, an error or a whole comparison. */
enum verdict verdict_of(const json_t *object);

json_t *comparison_new(void);
/* Takes over `row`. */
void comparison_add_row(json_t *comparison, json_t *row, enum verdict verdict);
void comparison_add_error(json_t *comparison, const char *case_name, const struct error *err);
/* `side` is "baseline" or "run", and `warnings` are those of its case, or NULL. */
void comparison_add_warnings(json_t *comparison, const char *side, const char *case_name,
                             const json_t *warnings);
/* Keeps each distinct note once. */
__attribute__((format(printf, 2, 3))) void comparison_add_note(json_t *comparison,
                                                               const char *format, ...);
void comparison_merge(json_t *into, const json_t *other);
