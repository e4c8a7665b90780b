/* Points put together: the repeats of one load, and the best load of a sweep. */
#pragma once

#include "analysis/result.h"

/* On a plateau, more load buys only latency, and noise would decide which point is highest. */
#define PLATEAU_SHARE 0.02
/* The knee is the lowest load that comes this close to the peak. */
#define KNEE_SHARE 0.1

struct repeats {
    const struct summary **points; /* in the order of measuring; at least one */
    size_t count;
};

/* All points that have the label of `point`. The caller frees the list. */
struct repeats repeats_of(const struct result *result, const struct summary *point);
/* A segment of a rate plan, in those repeats that reached it. The caller frees the list. */
struct repeats repeats_of_segment(const struct repeats *plan, size_t index);
/* The most that any of the repeats reached. */
size_t repeats_segment_count(const struct repeats *plan);
/* One class of a mix in each of them. The caller frees the list. */
struct repeats repeats_of_class(const struct repeats *load, size_t index);
/* NaN if any repeat lacks the figure. */
double repeats_mean(const struct repeats *repeats, enum figure figure, enum statistic statistic);

/* The 95% interval of that mean. It takes in what varies from one repeat to the next. */
struct interval repeats_interval(const struct repeats *repeats, enum figure figure,
                                 enum statistic statistic);

bool repeats_are_overloaded(const struct repeats *repeats);
/* Whether each is valid, ran to its end and was not overloaded. */
bool repeats_are_sound(const struct repeats *repeats);
/* On the requests of all the repeats. */
enum slo_verdict repeats_verdict(const struct repeats *repeats, const struct point_rules *rules);

/* Why a curve's headline load was chosen. From CHOICE_NEAREST_SLO on, no load is the best. */
enum headline_choice {
    CHOICE_HELD,    /* the highest load that held, in a search */
    CHOICE_FASTEST, /* of those that are valid, are not overloaded and meet any SLO */
    CHOICE_PLATEAU, /* the lowest of those within PLATEAU_SHARE of the fastest */
    CHOICE_NEAREST_SLO,
    CHOICE_LOWEST_VALID,
    CHOICE_NONE_VALID
};

/* The points of a run that differ only in their load. */
struct curve {
    struct lengths lengths;
    struct repeats *loads; /* from the lowest */
    size_t load_count;
    enum figure throughput;         /* the headline one */
    const struct repeats *headline; /* NULL with CHOICE_NONE_VALID */
    enum headline_choice choice;
    bool meets_slo; /* at some valid load */
    /* Each is NULL if no sound load is. There is no knee while throughput still grows. */
    const struct repeats *peak, *knee, *highest_within_slo;
};

struct curves {
    struct curve *items; /* one for each pair of lengths; none for `llmdyno phases` */
    size_t count;
};

struct curves curves_of(const struct result *result);
void curves_fini(struct curves *curves);
