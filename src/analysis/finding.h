/* What a check found. A message says what was seen, what it means and what to do. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

enum level { WARNING, INVALID };

struct finding {
    const char *check;
    enum level level;
    char *message;
};

struct findings {
    struct finding *items;
    size_t count;
};

__attribute__((format(printf, 4, 5))) void findings_add(struct findings *findings,
                                                        const char *check, enum level level,
                                                        const char *format, ...);
bool findings_has(const struct findings *findings, const char *check);
/* The check of the first that is invalid and not `except`, which may be NULL; or NULL. */
const char *findings_first_invalid(const struct findings *findings, const char *except);
const char *level_name(enum level level);
json_t *findings_to_json(const struct findings *findings);
/* Adds those of a point of result.json. Their checks are borrowed from it. */
void findings_add_saved(struct findings *findings, const json_t *point);
void findings_fini(struct findings *findings);
