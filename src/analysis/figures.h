/* The figure table. A figure's row says how it is computed, named, shown, gated and limited, and
 * every output loops over the rows. To add a figure, add its id here and its row in figures.c. */
#pragma once

#include "analysis/stats.h"
#include "recording/records.h"

/* In the order in which tables show them. */
enum figure {
    FIGURE_INPUT_TOKENS,
    FIGURE_OUTPUT_TOKENS,
    FIGURE_CACHED_TOKENS,
    FIGURE_OK,
    FIGURE_FAILED,
    FIGURE_REQUESTS_PER_S,
    FIGURE_DOCUMENTS_PER_S,
    FIGURE_INPUT_TOKENS_PER_S,
    FIGURE_OUTPUT_TOKENS_PER_S,
    FIGURE_CACHED_TOKENS_PER_S,
    FIGURE_COMPUTED_TOKENS_PER_S,
    FIGURE_TTFT,
    FIGURE_TPOT,
    FIGURE_ITL,
    FIGURE_LONGEST_GAP,
    FIGURE_E2E,
    FIGURE_E2E_PER_TOKEN,
    FIGURE_FIRST_ANSWER,
    FIGURE_FIRST_BYTE,
    FIGURE_SEND_LAG,
    FIGURE_SERVER_PREFILL,
    FIGURE_SERVER_DECODE,
    FIGURE_TOKENS_PER_EVENT,
    FIGURE_CONNECT,
    FIGURE_PEAK_OUTPUT_TOKENS_PER_S,
    FIGURE_MEAN_CONCURRENCY,
    FIGURE_PEAK_CONCURRENCY,
    FIGURE_PREFILL_SPEED,
    FIGURE_DECODE_SPEED,
    FIGURE_AGENTX_INTERACTIVITY,
    FIGURE_MLPERF_INTERACTIVITY,
    FIGURE_SESSIONS_PER_HOUR,
    FIGURE_SESSION_TIME,
    FIGURE_LIVE_SESSIONS,
    FIGURE_SESSIONS_STARTED,
    FIGURE_SESSIONS_FINISHED,
    FIGURE_SESSIONS_FAILED,
    FIGURE_TEXT_TOKENS,
    FIGURE_MEDIA_TOKENS,
    FIGURE_UPLOAD,
    FIGURE_TTFT_AFTER_UPLOAD,
    FIGURE_AUDIO_S_PER_S,
    FIGURE_JSON_SHARE,
    FIGURE_ATTAINMENT,
    FIGURE_GOOD_REQUESTS_PER_S,
    FIGURE_GOOD_OUTPUT_TOKENS_PER_S,
    FIGURE_CACHE_ALLOWED,
    FIGURE_CACHE_ACHIEVED,
    FIGURE_CACHE_CAPACITY,
    FIGURE_THRASH_SESSIONS,
    FIGURE_MISSED_TOKENS,
    FIGURE_MISSED_SHARE,
    FIGURE_MISSED_PREFILL,
    FIGURE_JOULES,
    FIGURE_MEAN_POWER,
    FIGURE_JOULES_PER_TOKEN,
    FIGURE_JOULES_PER_SESSION,
    FIGURE_CPU_JOULES_PER_TOKEN,
    FIGURE_OUTPUT_COST,
    FIGURE_TOTAL_COST,
    FIGURE_MEGATRON_THROUGHPUT,
    FIGURE_MEGATRON_MEAN_LATENCY,
    FIGURE_MEGATRON_P50_LATENCY,
    FIGURE_MEGATRON_P99_LATENCY,
    FIGURE_MEGATRON_TPOT,
    FIGURE_COUNT
};

/* For help texts and messages. */
#define SLO_EXAMPLE "ttft=500ms,tpot=50ms"

/* A place where figures appear. */
enum figure_view {
    IN_JSON,      /* a point of result.json, which has every figure */
    IN_SLO,       /* the figures that have an `slo.name` */
    IN_INTERVALS, /* every statistic that can have an interval */
    IN_GATE,
    IN_CSV,
    IN_CSV_END,    /* after every other column, so that those keep their places */
    IN_MAIN_TABLE, /* this and the next five are the text tables of --verbose */
    IN_SLO_TABLE,
    IN_SPLIT_TABLE,
    IN_COST_TABLE,
    IN_SESSION_TABLE,
    IN_CACHE_TABLE,
    IN_MEDIA_TABLE,

    IN_TURNS,
    IN_UNCACHED,
    IN_REPLICA_TABLE,
    IN_REPLICA_JSON,
    IN_PAGE,   /* its table of points */
    IN_CHARTS, /* the page draws the distribution */
    VIEW_COUNT
};

/* Whether a rare event, such as two prefills in one step, can double a request's value. */
enum rare_delay { NO_RARE_DELAY, DELAYS_ONE_REQUEST, DELAYS_ALL_IN_FLIGHT };

struct batching;
struct group;
struct summary;

struct figure_spec {
    const char *key; /* its path in a point of result.json */
    const char *label, *unit, *definition;
    const char *title;      /* of the page's chart against the load, if the label is too terse */
    const char *heading[2]; /* in text tables; by default the label, over the statistic or unit */
    enum { AS_FIGURE, AS_COUNT, AS_PERCENT } format;
    enum { LOWER_IS_BETTER, HIGHER_IS_BETTER } direction;

    /* A row has one of these four. The first two give a distribution, and the others one number.
     * `of_request` and `of_group` also work per turn and per replica. NaN means unknown. */
    double (*of_request)(const struct request_record *request);
    struct stats (*of_recording)(const struct batching *requests);
    double (*of_group)(const struct group *group);
    double (*of_point)(const struct summary *point);
    /* Of one number, for the whole point. A distribution's intervals come by themselves. */
    struct interval (*interval)(const struct summary *point, double value);
    enum rare_delay rare_delay;

    unsigned shown[VIEW_COUNT]; /* a bit for each statistic; one number counts as a mean */
    struct {
        const char *group;   /* which --gate and --tolerance can name */
        const char *name;    /* in a baseline, if it is not the key's last part */
        unsigned by_default; /* the statistics that are gated without --gate */
        double floor;        /* a change this small, in the figure's unit, passes */
        bool is_special;     /* most workloads lack it, so its absence is not remarked on */
        bool is_megatrons;   /* it follows Megatron's definitions */
    } gate;
    struct {
        const char *name, *other_name; /* in --slo. The figure must be `of_request`, in ms. */
        bool needs_streaming;
        /* The most that it can have been, for a request that does not show it. */
        double (*bound)(const struct request_record *request);
    } slo;
};

extern const struct figure_spec figure_specs[FIGURE_COUNT];
/* The figures that a view puts before the rest, ended by FIGURE_COUNT; or NULL. */
extern const enum figure *const figures_first_in[VIEW_COUNT];

static inline double figure_of(enum figure figure, const struct request_record *request) {
    return figure_specs[figure].of_request(request);
}

static inline bool figure_is_distribution(const struct figure_spec *spec) {
    return spec->of_request || spec->of_recording;
}
