#include "analysis/finding.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

void findings_add(struct findings *findings, const char *check, enum level level,
                  const char *format, ...) {
    char message[1536];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    APPEND(findings->items, findings->count) = (struct finding){check, level, copy_text(message)};
}

bool findings_has(const struct findings *findings, const char *check) {
    for (size_t i = 0; i < findings->count; i++)
        if (!strcmp(findings->items[i].check, check))
            return true;
    return false;
}

bool findings_invalidate(const struct findings *findings) {
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].level == INVALID)
            return true;
    return false;
}

const char *level_name(enum level level) { return level == INVALID ? "invalid" : "warning"; }

void findings_fini(struct findings *findings) {
    for (size_t i = 0; i < findings->count; i++)
        free(findings->items[i].message);
    free(findings->items);
    *findings = (struct findings){0};
}
