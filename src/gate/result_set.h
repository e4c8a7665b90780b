/* The figures of a baseline or a run, from any kind of file, in the form that a baseline stores:
 *
 *   {"definitions", "cases": {NAME: {"server", "workload": {FIELD: value},
 *                                    "points": {LABEL: {FIGURE: [one value per repeat]}}}}}
 *
 * A run's cases also have "invalid" (the reason, if so), "plan", "platform", "has_failures",
 * "has_stalls", "is_a_part" (of a set of cases), "curtailed" (what its budget cut) and "flattered"
 * (why its figures are better than the server's, if so). Any case may have "warnings": [{"point",
 * "check", "message"}] and "answers", its fingerprints; a run that could take none has
 * "answer_note", and one that could not check them under load "answers_were_only_idle". */
#pragma once

#include "analysis/result.h"
#include "base/text.h"
#include "gate/metrics.h"
#include "input/json_file.h"
#include "recording/case_name.h"
#include "store/run_results.h"

struct result_set {
    const char *path;
    json_t *platforms; /* by name, if it is a baseline file; otherwise NULL */
    json_t *figures;   /* if it is not */
    bool is_megatrons;
};

/* Fills `set`, which has only its path so far. compat/result_files.h reads any kind of file. */
bool result_set_take_runs(struct result_set *set, const struct run_results *runs,
                          struct error *err);
/* The figures of a platform, or with NULL those of the only one. NULL if there is no such. */
const json_t *result_set_pick(const struct result_set *set, const char *platform,
                              struct error *err);
void result_set_fini(struct result_set *set);

json_t *figures_new(enum definitions definitions);
enum definitions figures_definitions(const json_t *figures);
/* The platform that its runs name, or NULL. */
const char *figures_platform(const json_t *figures);
/* A run as one case, whether or not it has finished. Of `description`, the "workload" (its
 * fingerprint) and the "plan" are copied. */
json_t *figures_of_result(const struct result *result, const json_t *description);
/* Adds a run as a case, given its result.json. */
void figures_add_result(json_t *figures, const json_t *result);
/* "vllm 0.11.0", from a result.json. */
json_t *saved_server_name(const json_t *result);
size_t point_repeats(const json_t *point);
/* The fewest repeats that any point of the case has. */
size_t case_repeats(const json_t *one_case);
/* How many requests each repeat of a point measured, or NULL. */
const json_t *point_request_counts(const json_t *point);
/* Whether a case's requests are a data set's rows, at their own lengths. */
bool case_takes_rows(const json_t *one_case);

/* For the readers of result files. */

/* What a point holds beside its metrics. */
#define POINT_REQUESTS "requests"
#define POINT_INPUT "input_tokens"
#define POINT_OUTPUT "output_tokens"
#define POINT_SENT "sent" /* the measured requests, failed ones too */
#define POINT_DRAW "draw" /* which lengths and arrivals; absent if every repeat had the first */

/* Only in a run's points, with a value for each repeat that they apply to. */
#define POINT_CUT "cut"         /* the `enum cap` that ended it, if that is not the time cap */
#define POINT_TIMED "timed"     /* how many requests it had sent at its time cap */
#define POINT_STALLED "stalled" /* 1: it is in no figure, since llmdyno itself was stalled */

/* The key of a percentile of POINT_INPUT or POINT_OUTPUT, which a data set's points hold. For what
 * is no percentile, it is the key of the mean. */
struct short_text point_length_key(const char *length, enum statistic statistic);

/* Returns the new case, which `figures` owns. It takes over `workload`. */
json_t *figures_add_case(json_t *figures, const char *name, json_t *workload);
/* Does nothing with NaN. */
void case_add_value(json_t *one_case, const char *label, const char *figure, double value);
/* Keeps the first reason. */
__attribute__((format(printf, 2, 3))) void case_set_invalid(json_t *one_case, const char *format,
                                                            ...);
/* Takes in the "findings", the "ending" and the "cap" of a point of ours. */
void case_add_saved_findings(json_t *one_case, const char *label, const json_t *point);
