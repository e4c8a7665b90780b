/* Takes a plan through its points, and writes the run folder as it goes. */
#pragma once

#include "cluster/cluster.h"
#include "gate/gate.h"
#include "plan/plan.h"
#include "recording/stages.h"
#include "report/report.h"
#include "run/point_progress.h"
#include "server/target.h"
#include "store/folder.h"
#include "telemetry/power.h"
#include "telemetry/scraper.h"

/* Must not move once it is in use. */
struct run {
    const struct plan *plan;
    const struct run_program *program;
    const struct cluster *cluster;
    int64_t *clock_offsets_ns; /* each rank's clock less ours */
    struct buf message;        /* to or from a rank */
    uint64_t points_begun;
    int64_t retry_at_ns; /* before which the last point was told to send nothing */

    struct scraper scraper;
    struct target target;
    struct point_progress point_progress;
    struct folder folder;
    struct power power;
    struct stage_marks marks;
    struct workload workload;
    struct side baseline;
    struct gate gate;
    struct text_store texts;
    struct report report;
    /* With --resume: what the folder held, and how many lines of its files belong to finished
     * points. */
    json_t *earlier;
    size_t kept_requests, kept_scrapes;
    bool may_write, saved; /* result.json is this run's */
};

/* Which points to run. */
struct run_program {
    int64_t (*most_streams)(const struct plan *plan);
    /* Called once the server is ready. It calls run_prepare, and then run_point for each point. */
    bool (*measure)(struct run *run, struct error *err);
    /* Optional: whatever it can refuse before a launch. */
    bool (*check)(struct run *run, struct error *err);
    struct point_observer observer;
    bool scrapes_only_when_idle;
};

/* Whatever it returns, `result` holds the points that finished, and the server has been stopped. */
bool run_execute(struct run *run, const struct plan *plan, const struct run_program *program,
                 const struct cluster *cluster, struct error *err);
/* Only reads and checks what the plan names. */
bool run_rehearse(struct run *run, const struct plan *plan, const struct run_program *program,
                  struct error *err);
void run_fini(struct run *run);

/* For programs and points. */
bool run_check_context(const struct run *run, int64_t tokens, struct error *err);
/* Measures idle power, calibrates prompts of these lengths, and finds the metrics page. */
bool run_prepare(struct run *run, struct range input, struct error *err);
bool run_prompt_fits(struct run *run, int32_t tokens);
struct token_counter run_token_counter(struct run *run);
bool run_relaunch(struct run *run, struct error *err);
