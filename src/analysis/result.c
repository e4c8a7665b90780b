#include "analysis/result.h"

#include <stdlib.h>

const char *run_status_name(enum run_status status) {
    static const char *const names[] = {"running", "complete", "interrupted", "failed"};
    return names[status];
}

/* A result outlives the meters whose names its energies borrow. */
static void keep_device_names(struct run_setup *setup, struct energy energies[DEVICE_KINDS]) {
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++) {
        for (size_t i = 0; i < energies[kind].device_count; i++) {
            struct device_name *name = &energies[kind].devices[i].name;
            name->uuid = setup_keep(setup, name->uuid);
            name->source = setup_keep(setup, name->source);
            name->model = setup_keep(setup, name->model);
            name->host = setup_keep(setup, name->host);
        }
    }
}

/* Measures the last launch before the point. That waits until now because it is the point that
 * shows which GPUs the server uses. */
static void measure_startup(struct result *result, const struct point_recording *point,
                            const struct devices *devices) {
    for (size_t i = 0; i < result->setup.launch_count; i++) {
        const struct launch_record *launch = &result->setup.launches[i];
        struct period period = {result->origin_ns + launch->start_ns,
                                result->origin_ns + launch->ready_ns};
        bool is_measured =
            period.from_ns < result->last_end_ns && result->startup[GPUS].device_count;
        if (period.to_ns <= period.from_ns || period.to_ns > point->start_ns || is_measured)
            continue;
        for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++) {
            energy_fini(&result->startup[kind]);
            energy_init_charged(&result->startup[kind], devices, kind, period, &point->metering);
        }
        keep_device_names(&result->setup, result->startup);
    }
}

static void check_model(const struct server_facts *server, struct findings *findings) {
    if (server->unlisted_model)
        findings_raise(findings, CHECK_MODEL_UNLISTED, WARNING,
                       "The server does not list the model %.200s, yet it answered, so %s%.200s. "
                       "Give --model a name from its /v1/models.",
                       server->unlisted_model,
                       server->model ? "every figure is taken to be of its only one, "
                                     : "there is no telling which model was measured",
                       server->model ? server->model : "");
}

void result_add_point(struct result *result, const struct point_recording *point,
                      const struct devices *devices) {
    struct summary *summary = &APPEND(result->points, result->point_count);
    summary_init(summary, point, &result->rules);
    summary_add_energy(summary, point, devices, &result->rules);
    keep_device_names(&result->setup, summary->energies);
    measure_startup(result, point, devices);
    if (result->point_count == 1)
        check_model(&result->setup.server, &summary->findings);
    result->last_end_ns = point->end_ns;
}

const struct summary *result_find(const struct result *result, const char *label) {
    for (size_t i = 0; i < result->point_count; i++)
        if (!strcmp(result->points[i].spec.label, label))
            return &result->points[i];
    return NULL;
}

int result_next_repeat(const struct result *result, const char *label) {
    int repeat = 1;
    for (size_t i = 0; i < result->point_count; i++)
        repeat += !strcmp(result->points[i].spec.label, label);
    return repeat;
}

bool result_is_search(const struct result *result) { return result->search.highest > 0; }

bool result_has_repeats(const struct result *result) {
    for (size_t i = 0; i < result->point_count; i++)
        if (result->points[i].spec.repeat > 1)
            return true;
    return false;
}

/* A search goes past what the server can take on purpose. */
bool result_is_invalid(const struct result *result) {
    for (size_t i = 0; i < result->point_count && !result_is_search(result); i++)
        if (summary_is_invalid(&result->points[i]))
            return true;
    return false;
}

void result_fini(struct result *result) {
    for (size_t i = 0; i < result->point_count; i++)
        summary_fini(&result->points[i]);
    free(result->points);
    setup_fini(&result->setup);
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++)
        energy_fini(&result->startup[kind]);
}
