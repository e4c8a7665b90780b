/* One side of a comparison, from any kind of file, in the form that a baseline stores:
 *
 *   {"definitions", "cases": {NAME: {"server", "workload": {FIELD: value},
 *                                    "points": {LABEL: {FIGURE: [a value a repeat]}}}}}
 *
 * A run's cases also have "invalid" (the reason, if so), "plan", "platform", "has_failures",
 * "has_stalls", "is_a_part" (of a set of cases) and "flattered" (why its figures are better than
 * the server's, if so). Either side may have "warnings": [{"point", "check", "message"}]. */
#pragma once

#include "gate/metrics.h"
#include "input/json_file.h"
#include "recording/case_name.h"

struct side {
    const char *path;
    json_t *platforms; /* by name, if it is a baseline file; otherwise NULL */
    json_t *figures;   /* if it is not */
    bool is_megatrons;
};

/* A run folder, a folder of them, a result.json, a baseline, or Megatron's or vLLM's results. Call
 * side_fini whatever it returns. */
bool side_read(struct side *side, const char *path, struct error *err);
/* The figures of a platform, or with NULL those of the only one. NULL if there is no such. */
const json_t *side_pick(const struct side *side, const char *platform, struct error *err);
void side_fini(struct side *side);

json_t *figures_new(enum definitions definitions);
enum definitions figures_definitions(const json_t *figures);
/* That which its runs name, or NULL. */
const char *figures_platform(const json_t *figures);
/* Adds a run as a case, given its result.json. */
void figures_add_result(json_t *figures, const json_t *result);
/* "vllm 0.11.0", from a result.json. */
json_t *side_server_name(const json_t *result);
/* The fewest that any point of the case has. */
size_t case_repeats(const json_t *one_case);

/* For the files of gate/. */

/* What a point holds beside its metrics. */
#define POINT_REQUESTS "requests"
#define POINT_INPUT "input_tokens"
#define POINT_OUTPUT "output_tokens"

/* Returns the new case, which `figures` owns. It takes over `workload`. */
json_t *figures_add_case(json_t *figures, const char *name, json_t *workload);
/* Does nothing with NaN. */
void case_add_value(json_t *one_case, const char *label, const char *figure, double value);
/* Keeps the first reason. */
__attribute__((format(printf, 2, 3))) void case_set_invalid(json_t *one_case, const char *format,
                                                            ...);
/* Takes in the "findings" and the "ending" of a point of ours. */
void case_add_findings(json_t *one_case, const char *label, const json_t *point);
