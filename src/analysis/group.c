#include "analysis/group.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/result.h"
#include "base/memory.h"
#include "recording/parts.h"

static size_t turn_count(const struct point_recording *point) { return (size_t)point->spec.turns; }

static size_t turn_of(const struct request_record *request) {
    return record_is_measured_ok(request) ? request->turn : 0;
}

static size_t replica_count(const struct point_recording *point) { return (size_t)point->replicas; }

static size_t replica_of(const struct request_record *request) { return request->replica; }

static const char *replica_url(const struct result *result, size_t replica) {
    return setup_url(&result->setup, replica - 1);
}

const struct dimension_spec dimension_specs[DIMENSION_COUNT] = {
    [BY_TURN] = {"turn", "turns", "turn", .count_in = turn_count, .value_of = turn_of,
                 .has_only_successes = true, .table_view = IN_TURNS, .json_view = IN_TURNS},
    [BY_REPLICA] = {"replica", "replicas", "url", .count_in = replica_count, .value_of = replica_of,
                    .name_of = replica_url, .table_view = IN_REPLICA_TABLE,
                    .json_view = IN_REPLICA_JSON},
};

double *measured_values(const struct point_recording *point, request_value *value,
                        enum figure figure, size_t stride, size_t *count) {
    double *values = resize(NULL, point->requests.count / stride + 1, sizeof *values);
    size_t seen = 0;
    *count = 0;
    FOR_EACH_REQUEST (request, point) {
        if (!record_is_measured_ok(request) || seen++ % stride)
            continue;
        values[*count] = value(figure, request);
        *count += isnan(values[*count]) ? 0 : 1;
    }
    return values;
}

struct stats measured_stats(const struct point_recording *point, request_value *value,
                            enum figure figure) {
    size_t count;
    double *values = measured_values(point, value, figure, 1, &count);
    struct stats stats = stats_of(values, count);
    free(values);
    return stats;
}

void group_init(struct group *group, const struct batching *batching) {
    const struct point_recording *requests = batching->point;
    *group = (struct group){.cache = cache_shares_of(requests)};
    FOR_EACH_REQUEST (request, requests) {
        struct request_counts *counts =
            request->stage == STAGE_MEASURE ? &group->measured : &group->unmeasured;
        counts->sent++;
        counts->ok += request->outcome == OUTCOME_OK;
        counts->cancelled += request->outcome == OUTCOME_CANCELLED;
        counts->failed += outcome_is_failure(request->outcome);
        counts->resent += request->resent;
        counts->estimated += request->outcome == OUTCOME_OK && request->estimated;
    }
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        if (figure_specs[figure].of_request)
            group->figures[figure] = batching_stats(batching, &figure_specs[figure]);
        else if (figure_specs[figure].of_recording)
            group->figures[figure] = figure_specs[figure].of_recording(batching);
    }
}

struct gathering {
    struct breakdown breakdown;
    bool overloaded;
};

static void add_group(void *context, size_t value, const struct point_recording *requests) {
    struct gathering *gathering = context;
    if (!value)
        return;
    struct group *group = &APPEND(gathering->breakdown.groups, gathering->breakdown.count);
    struct batching batching = batching_of(requests);
    group_init(group, &batching);
    group->value = value;
    group->work = work_in_window(requests, gathering->overloaded);
}

struct breakdown breakdown_of(const struct point_recording *point, enum dimension dimension,
                              bool overloaded) {
    const struct dimension_spec *spec = &dimension_specs[dimension];
    struct gathering gathering = {.overloaded = overloaded};
    size_t count = spec->count_in(point);
    if (count > 1)
        recording_visit_groups(point, count + 1, spec->value_of, add_group, &gathering);
    return gathering.breakdown;
}
