#include "analysis/replicas.h"

#include "analysis/figures.h"
#include "base/memory.h"
#include "recording/parts.h"

struct gathering {
    struct replicas replicas;
    bool overloaded;
};

static size_t replica_of(const struct request_record *request) { return request->replica; }

static void add_replica(void *context, size_t group, const struct point_recording *part) {
    struct gathering *gathering = context;
    struct replica_figures figures = {
        group - 1, .work = work_in_window(part, gathering->overloaded),
        figure_stats(part, FIGURE_TTFT), figure_stats(part, FIGURE_TPOT),
        figure_stats(part, FIGURE_E2E)};
    FOR_EACH_REQUEST (request, part) {
        figures.ok += record_is_measured_ok(request);
        figures.failed += request->stage == STAGE_MEASURE && outcome_is_failure(request->outcome);
    }
    if (group)
        APPEND(gathering->replicas.items, gathering->replicas.count) = figures;
}

struct replicas replicas_of(const struct point_recording *point, bool overloaded) {
    struct gathering gathering = {.overloaded = overloaded};
    if (point->replicas > 1)
        recording_visit_groups(point, (size_t)point->replicas + 1, replica_of, add_replica,
                               &gathering);
    return gathering.replicas;
}
