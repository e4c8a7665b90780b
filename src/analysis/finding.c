#include "analysis/finding.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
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

const char *findings_first_invalid(const struct findings *findings, const char *except) {
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->items[i];
        if (finding->level == INVALID && (!except || strcmp(finding->check, except) != 0))
            return finding->check;
    }
    return NULL;
}

const char *level_name(enum level level) { return level == INVALID ? "invalid" : "warning"; }

json_t *findings_to_json(const struct findings *findings) {
    json_t *json = json_array();
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->items[i];
        json_array_append_new(json, OBJECT_OF({"check", json_string(finding->check)},
                                              {"level", json_string(level_name(finding->level))},
                                              {"message", text_to_json(finding->message)}));
    }
    return json;
}

void findings_add_saved(struct findings *findings, const json_t *point) {
    size_t index;
    json_t *saved;
    json_array_foreach (json_at(point, "findings"), index, saved)
        findings_add(findings, json_text_or(saved, "check", "?"),
                     json_is_text(json_at(saved, "level"), level_name(INVALID)) ? INVALID : WARNING,
                     "%s", json_text_or(saved, "message", ""));
}

void findings_fini(struct findings *findings) {
    for (size_t i = 0; i < findings->count; i++)
        free(findings->items[i].message);
    free(findings->items);
    *findings = (struct findings){0};
}
