#include "run/resume_check.h"

#include "base/json.h"
#include "gate/alike.h"
#include "run/saving.h"

/* These say how to reach or stop the server, or what to print. A file of prompts is known by its
 * digest, and the salt is new unless it was given. */
static const char *const free_flags[] = {
    "url",          "header",       "ca-file",      "metrics-url",     "ready-timeout",
    "stop-timeout", "stop-command", "keep-server",  "connect-timeout", "timeout",
    "idle-timeout", "workers",      "rank-timeout", "alone",           "out",
    "resume",       "dry-run",      "json",         "format",          "allow-different",
    "dataset",      "trace",        "salt"};
/* These may change if --allow-different names them, as after a move to another machine. */
static const char *const machine_flags[] = {"command", "env", "power", "gpus"};

/* Only those that `saved` has, since a later version may have more. */
static json_t *flags_of(const json_t *result, const json_t *saved) {
    json_t *flags = json_copy(json_object_get(result, "plan"));
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(result, "plan"), name, value)
        if (!json_object_get(json_at(saved, "plan"), name))
            json_object_del(flags, name);
    for (size_t i = 0; i < COUNT_OF(free_flags); i++)
        json_object_del(flags, free_flags[i]);
    for (size_t i = 0; i < COUNT_OF(machine_flags); i++)
        json_object_del(flags, machine_flags[i]);
    /* Folders of format 1 may hold this as a default, with or without a trace. */
    if (json_is_text(json_at(flags, "block-tokens"), "512"))
        json_object_del(flags, "block-tokens");
    if (json_text_at(flags, "baseline"))
        json_object_set_new(flags, "baseline",
                            json_string(basename(json_text_at(flags, "baseline"))));
    return flags;
}

static json_t *setting_of(const json_t *result) {
    json_t *setting = json_copy(json_object_get(result, "workload"));
    for (size_t i = 0; i < COUNT_OF(machine_flags); i++)
        json_object_set(setting, machine_flags[i],
                        json_object_get(json_at(result, "plan"), machine_flags[i]));
    json_object_set_new(setting, "server", side_server_name(result));
    return setting;
}

/* Releases both. */
static bool are_alike(json_t *before, json_t *now, const char *allow_different, bool planned,
                      struct difference *found) {
    bool alike = alike_fields(before, now, allow_different, planned, found);
    json_decref(before);
    json_decref(now);
    return alike;
}

/* A kill may have come after a point's raw files and before its summary. */
static bool may_have_finished_point(const json_t *saved) {
    const json_t *first = json_array_get(json_at(saved, "points"), 0);
    return first ? !json_is_text(json_at(first, "ending"), ending_name(ENDING_SERVER_LOST))
                 : json_is_text(json_at(saved, "status"), run_status_name(RUN_RUNNING));
}

bool resume_check(struct run *run, const json_t *saved, bool planned, struct error *err) {
    if (!may_have_finished_point(saved))
        return true;
    json_t *result = run_to_json(run);
    struct difference found;
    bool ok = (are_alike(flags_of(saved, saved), flags_of(result, saved), NULL, false, &found) ||
               fail(err,
                    "--%s was %s and is now %s, but a run goes on as it began; give the same flags "
                    "and variables, or start a new run",
                    found.field, found.before, found.now)) &&
              (are_alike(setting_of(saved), setting_of(result), run->plan->gate.allow_different,
                         planned, &found) ||
               fail(err,
                    "%s was %s and is now %s, so old and new points would be unlike; put it back, "
                    "start a new run, or add --allow-different %s",
                    found.field, found.before, found.now, found.field));
    json_decref(result);
    return ok;
}
