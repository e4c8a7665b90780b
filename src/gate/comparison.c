#include "gate/comparison.h"

#include <stdarg.h>

#include "base/json.h"

const char *verdict_name(enum verdict verdict) {
    return (const char *[]){"pass",    "improved",  "inconclusive", "too-fast",
                            "missing", "regressed", "invalid",      "refused"}[verdict];
}

enum verdict verdict_of(const json_t *object) {
    enum verdict verdict = VERDICT_PASS;
    while (verdict < VERDICT_REFUSED &&
           !json_is_text(json_at(object, "verdict"), verdict_name(verdict)))
        verdict++;
    return verdict;
}

json_t *comparison_new(void) {
    return OBJECT_OF({"verdict", json_string(verdict_name(VERDICT_PASS))},
                     {"platform", json_null()}, {"rows", json_array()}, {"errors", json_array()},
                     {"warnings", json_array()}, {"notes", json_array()});
}

/* The whole has fewer verdicts than a row, one for each exit status. */
static void weigh(json_t *comparison, enum verdict verdict) {
    if (verdict == VERDICT_TOO_FAST || verdict == VERDICT_MISSING)
        verdict = VERDICT_REGRESSED;
    if (verdict > verdict_of(comparison) && verdict != VERDICT_IMPROVED)
        json_object_set_new(comparison, "verdict", json_string(verdict_name(verdict)));
}

static void add_to(json_t *comparison, const char *list, json_t *item, enum verdict verdict) {
    json_object_set_new(item, "verdict", json_string(verdict_name(verdict)));
    json_array_append_new(json_object_get(comparison, list), item);
    weigh(comparison, verdict);
}

void comparison_add_row(json_t *comparison, json_t *row, enum verdict verdict) {
    add_to(comparison, "rows", row, verdict);
}

void comparison_add_error(json_t *comparison, const char *case_name, const struct error *err) {
    add_to(comparison, "errors",
           OBJECT_OF({"case", text_to_json(case_name)}, {"message", text_to_json(err->message)}),
           err->kind == ERROR_INPUT ? VERDICT_REFUSED : VERDICT_INVALID);
}

void comparison_add_warnings(json_t *comparison, const char *side, const char *case_name,
                             const json_t *warnings) {
    size_t index;
    json_t *warning;
    json_array_foreach (warnings, index, warning)
        json_array_append_new(
            json_object_get(comparison, "warnings"),
            OBJECT_OF({"side", json_string(side)}, {"case", text_to_json(case_name)},
                      {"point", text_to_json(json_text_or(warning, "point", "?"))},
                      {"check", text_to_json(json_text_or(warning, "check", "?"))},
                      {"message", text_to_json(json_text_or(warning, "message", ""))}));
}

void comparison_add_note(json_t *comparison, const char *format, ...) {
    va_list args;
    va_start(args, format);
    json_t *notes = json_object_get(comparison, "notes"), *note = json_vsprintf(format, args);
    va_end(args);
    bool is_new = true;
    for (size_t i = 0; i < json_array_size(notes); i++)
        is_new &= !json_equal(note, json_array_get(notes, i));
    if (is_new)
        json_array_append(notes, note);
    json_decref(note);
}

void comparison_merge(json_t *into, const json_t *other) {
    json_array_extend(json_object_get(into, "rows"), json_object_get(other, "rows"));
    json_array_extend(json_object_get(into, "errors"), json_object_get(other, "errors"));
    json_array_extend(json_object_get(into, "warnings"), json_object_get(other, "warnings"));
    const json_t *notes = json_at(other, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        comparison_add_note(into, "%s", json_string_value(json_array_get(notes, i)));
    if (json_text_at(other, "platform"))
        json_object_set(into, "platform", json_object_get(other, "platform"));
    weigh(into, verdict_of(other));
}
