/* What a check found. A message says what was seen, what it means and what to do. */
#pragma once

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
bool findings_invalidate(const struct findings *findings);
const char *level_name(enum level level);
void findings_fini(struct findings *findings);
