/* Samples the power meters while the user's own command runs on our terminal. */
#pragma once

#include "plan/plan.h"
#include "report/stage_report.h"
#include "store/folder.h"
#include "store/stages.h"
#include "telemetry/power.h"

/* Must not move once it is in use. */
struct monitor {
    const struct plan *plan;
    struct waiter waiter;
    struct folder folder;
    struct power power;
    struct stage_marks marks;
    int64_t marks_offset, ended_ns;
    uv_process_t child;
    bool has_waiter, ran, ended;
    int exit_status;        /* the command's, as a shell would give it */
    struct error lost_rows; /* set if some samples could not be saved */
    struct stage_report report;
    json_t *result;
};

/* If it fails with `ran` set, the command did run, and only saving failed. */
bool monitor_execute(struct monitor *monitor, const struct plan *plan, struct error *err);
void monitor_fini(struct monitor *monitor);
