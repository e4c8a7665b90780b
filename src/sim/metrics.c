#include "sim/metrics.h"

#include "base/clock.h"

/* Triton times only how long a decoupled back end takes to pass a request to its engine. */
enum { HAND_OFF_US = 400 };

void sim_metrics_count(struct sim_metrics *metrics, const struct job *job, int64_t at_ns) {
    metrics->output_tokens++;
    if (job->generated == 1) {
        metrics->input_tokens += job->input_tokens;
        metrics->cached_tokens += job->cached_tokens;
    }
    if (job->generated < job->output_tokens)
        return;
    metrics->requests++;
    metrics->e2e_ns += at_ns - job->arrived_ns;
    metrics->ttft_ns += job->first_token_ns - job->arrived_ns;
    metrics->queue_ns += job->scheduled_ns - job->queued_ns;
    metrics->prefill_ns += job->first_token_ns - job->scheduled_ns;
    metrics->decode_ns += at_ns - job->first_token_ns;
}

static void add_series(struct buf *page, const char *name, const char *suffix, double value) {
    buf_printf(page, "%s%s{model=\"simulated\",simulated=\"true\"} %.15g\n", name, suffix, value);
}

static void add_timer(struct buf *page, const char *name, int64_t sum_ns, int64_t count) {
    add_series(page, name, "_sum", ns_to_s(sum_ns));
    add_series(page, name, "_count", (double)count);
}

void sim_metrics_write_vllm(const struct sim_metrics *metrics, const struct batcher *batcher,
                            int64_t slot_tokens, struct buf *page) {
    double held_tokens = 0;
    const struct job *job;
    TAILQ_FOREACH (job, &batcher->running, place)
        held_tokens += job->input_tokens - job->prefill_left + job->generated;
    add_timer(page, "vllm:e2e_request_latency_seconds", metrics->e2e_ns, metrics->requests);
    add_timer(page, "vllm:time_to_first_token_seconds", metrics->ttft_ns, metrics->requests);
    add_timer(page, "vllm:request_queue_time_seconds", metrics->queue_ns, metrics->requests);
    add_timer(page, "vllm:request_prefill_time_seconds", metrics->prefill_ns, metrics->requests);
    add_timer(page, "vllm:request_decode_time_seconds", metrics->decode_ns, metrics->requests);
    add_series(page, "vllm:prompt_tokens", "_total", (double)metrics->input_tokens);
    add_series(page, "vllm:generation_tokens", "_total", (double)metrics->output_tokens);
    add_series(page, "vllm:prefix_cache_queries", "_total", (double)metrics->input_tokens);
    add_series(page, "vllm:prefix_cache_hits", "_total", (double)metrics->cached_tokens);
    add_series(page, "vllm:num_preemptions", "_total",
               0); /* every slot has room for a whole context */
    add_series(page, "vllm:num_requests_running", "", (double)batcher->running_count);
    add_series(page, "vllm:num_requests_waiting", "", (double)batcher->waiting_count);
    add_series(page, "vllm:kv_cache_usage_perc", "",
               held_tokens / (double)slot_tokens / (double)batcher->costs.slots);
}

void sim_metrics_write_triton(const struct sim_metrics *metrics, struct buf *page) {
    add_series(page, "nv_inference_request_success", "", (double)metrics->requests);
    add_series(page, "nv_inference_request_duration_us", "",
               (double)(metrics->requests * HAND_OFF_US));
}
