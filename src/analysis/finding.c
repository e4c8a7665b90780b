#include "analysis/finding.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define CHECK_SPEC(id, ...) {__VA_ARGS__},
const struct check_spec check_specs[CHECK_COUNT] = {CHECKS(CHECK_SPEC)};

enum check check_named(const char *name) {
    for (enum check check = 0; check < CHECK_COUNT; check++)
        if (!strcmp(check_specs[check].name, name))
            return check;
    return CHECK_UNKNOWN;
}

void findings_raise(struct findings *findings, enum check check, enum level level,
                    const char *format, ...) {
    char message[1536];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    APPEND(findings->items, findings->count) = (struct finding){.check = check,
                                                                .name = check_specs[check].name,
                                                                .level = level,
                                                                .message = copy_text(message)};
}

void findings_name_class(struct findings *findings, size_t first, const char *name) {
    for (size_t i = first; i < findings->count; i++) {
        char *message = findings->items[i].message;
        findings->items[i].message = format_text("Class %s: %s", name, message);
        free(message);
    }
}

void findings_drop(struct findings *findings, enum check check) {
    size_t kept = 0;
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].check == check)
            free(findings->items[i].message);
        else
            findings->items[kept++] = findings->items[i];
    findings->count = kept;
}

bool findings_contain(const struct findings *findings, enum check check) {
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].check == check)
            return true;
    return false;
}

const struct finding *findings_first_invalid(const struct findings *findings) {
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].level == INVALID)
            return &findings->items[i];
    return NULL;
}

const char *level_name(enum level level) { return level == INVALID ? "invalid" : "warning"; }

void findings_fini(struct findings *findings) {
    for (size_t i = 0; i < findings->count; i++)
        free(findings->items[i].message);
    free(findings->items);
    *findings = (struct findings){0};
}
