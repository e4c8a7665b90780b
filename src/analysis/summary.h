/* A point's figures and findings: a pure function of its recording. */
#pragma once

#include "analysis/delivery.h"
#include "analysis/energy.h"
#include "analysis/figures.h"
#include "analysis/goodput.h"
#include "analysis/replicas.h"
#include "analysis/rounds.h"
#include "analysis/rules.h"
#include "analysis/server_side.h"
#include "analysis/sharing.h"
#include "analysis/throughput.h"
#include "analysis/trend.h"

struct request_counts {
    int64_t sent, ok, failed, cancelled, resent, estimated;
};

struct failure {
    int64_t count;
    char *message; /* the commonest, or NULL */
};

struct summary {
    struct point_spec spec;
    enum ending ending;
    int64_t window_start_ns, window_end_ns;
    struct request_counts measured, unmeasured;
    struct failure failures[OUTCOME_COUNT]; /* in any stage */
    bool overloaded;
    struct work work, all_work;
    double peak_output_tokens_per_s;
    struct delivery delivery;
    struct concurrency concurrency;
    struct arrival_rates rates; /* at a rate only */
    double wait_slope;          /* at a rate: see trend_slope */
    struct trend trend;
    struct rounds rounds;   /* of a batch only */
    struct goodput goodput; /* with an SLO only */
    struct sharing sharing;
    struct replicas replicas;
    int64_t prompts_available, prompts_used;
    struct server_side server_side;
    struct stats figures[FIGURE_COUNT], itl_ms, connect_ms;
    struct {
        double cpu_share, cpu_us_per_token, mean_lateness_ms, max_lateness_ms, stamped_share;
        int workers;
    } client;
    struct energy energies[DEVICE_KINDS];
    double gpu_count, cost; /* of the window, at --gpu-hour-price */
    struct findings findings;
};

void summary_init(struct summary *summary, const struct point_recording *point,
                  const struct point_rules *limits);
/* Adds the window's energy, from the devices that are charged. */
void summary_add_energy(struct summary *summary, const struct point_recording *point,
                        const struct devices *devices, const struct point_rules *rules);
/* Whether the measured requests needed more prompts than the file has. */
bool summary_cycled(const struct summary *summary);
bool summary_is_invalid(const struct summary *summary);
double summary_output_tokens_per_s(const struct summary *summary);
/* The simple split, for one request. Its prefill includes any queueing, as TTFT does. */
double summary_prefill_tokens_per_s(const struct summary *summary);
double summary_decode_tokens_per_s(const struct summary *summary);
void summary_fini(struct summary *summary);
