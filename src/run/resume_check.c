#include "run/resume_check.h"

#include "analysis/result.h"
#include "base/json.h"
#include "gate/comparable.h"
#include "gate/result_set.h"
#include "store/point_line.h"

/* The flags of `plan` that a resume may not change. Those that `saved` lacks are left out, since a
 * later version may have more. */
static json_t *fixed_flags(const struct option_table *table, const json_t *plan,
                           const json_t *saved) {
    json_t *flags = json_copy((json_t *)plan), *value;
    const char *name;
    json_object_foreach ((json_t *)plan, name, value) {
        const struct option *row = options_find(table, span_of(name), NULL);
        if (!json_object_get(saved, name) || !strcmp(name, "command") ||
            (row && row->traits & (RESUMES_FREELY | RESUMES_IF_ALLOWED)))
            json_object_del(flags, name);
    }
    /* Folders of format 1 may hold this as a default, with or without a trace. */
    if (json_is_text(json_at(flags, "block-tokens"), "512"))
        json_object_del(flags, "block-tokens");
    if (json_text_at(flags, "baseline"))
        json_object_set_new(flags, "baseline",
                            json_string(basename(json_text_at(flags, "baseline"))));
    return flags;
}

/* What may change only if --allow-different names it. */
static json_t *setup_of(const struct option_table *table, const json_t *result) {
    json_t *setup = json_copy(json_object_get(result, "workload")),
           *plan = json_object_get(result, "plan");
    json_object_set(setup, "command", json_object_get(plan, "command"));
    for (const struct option *row = NULL; (row = options_next(table, row));)
        if (row->traits & RESUMES_IF_ALLOWED)
            json_object_set(setup, row->name, json_object_get(plan, row->name));
    json_object_set_new(setup, "server", saved_server_name(result));
    return setup;
}

/* Releases both. */
static bool are_alike(json_t *before, json_t *now, const char *allow_different, bool planned,
                      struct difference *found) {
    bool alike = comparable_fields(before, now, allow_different, planned, found);
    json_decref(before);
    json_decref(now);
    return alike;
}

/* A kill may have come after a point's raw files and before its summary. */
static bool may_have_finished_point(const json_t *saved) {
    const json_t *first = json_array_get(json_at(saved, "points"), 0);
    return first ? !point_line_was_stopped(first)
                 : json_is_text(json_at(saved, "status"), run_status_name(RUN_RUNNING));
}

bool resume_check_flags(const struct option_table *table, const json_t *saved, const json_t *now,
                        struct error *err) {
    struct difference found;
    return are_alike(fixed_flags(table, saved, saved), fixed_flags(table, now, saved), NULL, false,
                     &found) ||
           fail(err,
                "--%s was %s and is now %s, but a run goes on as it began; give the same flags "
                "and variables, or start a new run",
                found.field, found.before, found.now);
}

bool resume_check(const struct plan *plan, const json_t *saved, const json_t *now, bool planned,
                  struct error *err) {
    if (!may_have_finished_point(saved))
        return true;
    const struct option_table *table = plan->table;
    struct difference found;
    return resume_check_flags(table, json_at(saved, "plan"), json_at(now, "plan"), err) &&
           (are_alike(setup_of(table, saved), setup_of(table, now), plan->gate.allow_different,
                      planned, &found) ||
            fail(err,
                 "%s was %s and is now %s, so old and new points would be unlike; put it back, "
                 "start a new run, or add --allow-different %s",
                 found.field, found.before, found.now, rules_plain_field(found.field)));
}
