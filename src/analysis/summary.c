#include "analysis/summary.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/audit.h"
#include "base/memory.h"

static void count_requests(struct summary *summary, const struct point_recording *point) {

    FOR_EACH_REQUEST (request, point) {
        struct request_counts *counts =
            request->stage == STAGE_MEASURE ? &summary->measured : &summary->unmeasured;
        counts->sent++;
        counts->ok += request->outcome == OUTCOME_OK;
        counts->cancelled += request->outcome == OUTCOME_CANCELLED;
        counts->failed += outcome_is_failure(request->outcome);
        counts->resent += request->resent;
        counts->estimated += request->outcome == OUTCOME_OK && request->estimated;
        summary->failures[request->outcome].count += outcome_is_failure(request->outcome);
    }
}

static char *commonest_message(const struct point_recording *point, enum outcome outcome) {
    size_t *uses = alloc_zeroed(point->message_count + 1, sizeof *uses), best = 0;
    FOR_EACH_REQUEST (request, point) {
        uint16_t message = request->message;
        if (request->outcome == outcome && message && ++uses[message] > uses[best])
            best = message;
    }
    free(uses);
    return best ? copy_text(point->messages[best - 1]) : NULL;
}

/* In every stage, since most connections are opened before the measured requests. */
static struct stats connect_stats_ms(const struct point_recording *point) {
    double *values = NULL;
    size_t count = 0;
    FOR_EACH_REQUEST (request, point)
        if (request->connect_ns)
            APPEND(values, count) = ns_to_ms(request->connect_ns);
    struct stats stats = stats_of(values, count);
    free(values);
    return stats;
}

/* An overload too mild, or a point too short, for the load to have been ended early. */
static bool backlog_grew(const struct summary *summary) {
    double arrived = (double)summary->rates.arrived;
    double chance = fmax(2 * sqrt(arrived / summary->spec.arrival_shape), 0.03 * arrived);
    return (double)summary->rates.backlog_growth > fmax(5, chance) &&
           (trend_keeps_rising(&summary->trend) || summary->wait_slope > 0.1);
}

static void describe_client(struct summary *summary, const struct point_recording *point) {
    const struct tally *lateness = &point->lateness;
    summary->client.cpu_share =
        ratio((double)point->cpu_ns, (double)(point->end_ns - point->start_ns) * point->workers);
    summary->client.workers = point->workers;
    summary->client.cpu_us_per_token =
        ratio((double)point->cpu_ns / 1e3, summary->all_work.output_tokens);
    summary->client.mean_lateness_ms = ratio(ns_to_ms(lateness->sum_ns), (double)lateness->count);
    summary->client.max_lateness_ms = lateness->count ? ns_to_ms(lateness->max_ns) : NAN;
    summary->client.stamped_share = ratio((double)point->stamped_reads, (double)point->reads);
}

void summary_init(struct summary *summary, const struct point_recording *point,
                  const struct point_rules *limits) {
    *summary = (struct summary){.spec = point->spec,
                                .ending = point->ending,
                                .window_start_ns = point->window_start_ns,
                                .window_end_ns = point->window_end_ns,
                                .prompts_available = point->prompts_available,
                                .prompts_used = point->prompts_used};
    count_requests(summary, point);
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        if (summary->failures[outcome].count)
            summary->failures[outcome].message = commonest_message(point, outcome);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        summary->figures[figure] = figure_stats(point, figure);
    summary->delivery = delivery_of(point);
    summary->itl_ms = delivery_is_buffered(&summary->delivery) ? stats_of(NULL, 0)
                                                               : stats_of_histogram_ms(&point->itl);
    summary->connect_ms = connect_stats_ms(point);
    summary->trend = trend_of(point, FIGURE_E2E);
    summary->server_side = server_side_of(point);
    if (point->spec.kind == LOAD_BATCH)
        summary->rounds = rounds_of(point);
    if (load_is_open(point->spec.kind))
        summary->rates = arrival_rates_of(point);
    if (point->spec.kind == LOAD_RATE) {
        struct trend waits =
            summary->figures[FIGURE_TTFT].count ? trend_of(point, FIGURE_TTFT) : summary->trend;
        summary->wait_slope = trend_slope(&waits);
        summary->overloaded = point->ending == ENDING_OVERLOADED || backlog_grew(summary);
    }
    if (slo_is_set(&limits->slo))
        summary->goodput = goodput_of(point, &limits->slo, summary->overloaded);
    summary->sharing = sharing_of(point, summary->server_side.cache_hit_share);
    summary->work = work_in_window(point, summary->overloaded);
    summary->replicas = replicas_of(point, summary->overloaded);
    summary->all_work = work_in_all_stages(point);
    /* Buckets do not line up with the window, but some second of it was at least the mean. */
    double peak = peak_output_tokens_per_s(point), mean = summary_output_tokens_per_s(summary);
    summary->peak_output_tokens_per_s = isnan(peak) || isnan(mean) ? NAN : fmax(peak, mean);
    summary->concurrency = concurrency_in_window(point);
    describe_client(summary, point);
    audit(summary, point, limits);
}

double summary_output_tokens_per_s(const struct summary *summary) {
    return ratio(summary->work.output_tokens, summary->work.seconds);
}

double summary_prefill_tokens_per_s(const struct summary *summary) {
    return ratio(1e3 * summary->figures[FIGURE_INPUT_TOKENS].mean,
                 summary->figures[FIGURE_TTFT].mean);
}

double summary_decode_tokens_per_s(const struct summary *summary) {
    return ratio(1e3, summary->figures[FIGURE_TPOT].mean);
}

void summary_add_energy(struct summary *summary, const struct point_recording *point,
                        const struct devices *devices, const struct point_rules *rules) {
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++) {
        energy_init_metered(&summary->energies[kind], devices, kind,
                            (struct period){point->window_start_ns, point->window_end_ns},
                            point->metering);
        if (summary->work.seconds > 0)
            energy_audit(&summary->energies[kind], &summary->findings);
    }
    int64_t gpu_count =
        rules->gpu_count ? rules->gpu_count : (int64_t)summary->energies[GPUS].device_count;
    summary->gpu_count = gpu_count ? (double)gpu_count : NAN;
    summary->cost = rules->gpu_hour_price * summary->gpu_count * summary->work.seconds / 3600;
}

bool summary_cycled(const struct summary *summary) {
    return summary->prompts_available && summary->prompts_used > summary->prompts_available;
}

bool summary_is_invalid(const struct summary *summary) {
    return findings_first_invalid(&summary->findings, NULL);
}

void summary_fini(struct summary *summary) {
    findings_fini(&summary->findings);
    free(summary->sharing.turns);
    free(summary->replicas.items);
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++)
        energy_fini(&summary->energies[kind]);
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        free(summary->failures[i].message);
}
