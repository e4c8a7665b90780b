/* Whether two cases measured the same thing. Each check names what differs. */
#pragma once

#include "gate/rules.h"

struct difference {
    char field[80], before[300], now[300];
};

/* With `planned`, the run has not begun, so the fields that come from the server are skipped. */
bool comparable_fields(const json_t *before, const json_t *now, const char *allow_different,
                       bool planned, struct difference *difference);
/* The same for two servers that are measured side by side, and may be spoken to differently. */
bool comparable_for_pairing(const json_t *one, const json_t *other, const char *allow_different,
                            struct difference *difference);
bool comparable_workloads(const json_t *baseline, const json_t *run, const struct rules *rules,
                          bool planned, struct error *err);
/* With `takes_extra`, the run may have points that the baseline lacks. */
bool comparable_labels(const json_t *baseline, const json_t *run, const struct rules *rules,
                       bool takes_extra, struct error *err);
/* Whether two points had as many requests in a repeat, on average. True if either does not say. */
bool comparable_counts(const json_t *baseline, const json_t *run);
/* Compares the lengths that the server counted in a baseline's point and a run's. */
bool comparable_lengths(const char *label, const json_t *baseline, const json_t *run,
                        const json_t *workload, const struct rules *rules, struct error *err);
/* Whether the results that one side pools as repeats have the same lengths. */
bool comparable_repeats(const json_t *one_case, const char *subject, const char *allow_different,
                        struct error *err);
/* The factors by which a run's rows alone may have made a figure look better or worse than the
 * baseline's: 1 for the same rows, and infinite if there is no telling. */
struct row_bias {
    double better, worse;
};

/* Two points of a data set that measured more or fewer requests took other rows. */
struct row_bias comparable_row_bias(const json_t *baseline, const json_t *run,
                                    const struct figure_column *metric, const struct rules *rules);
