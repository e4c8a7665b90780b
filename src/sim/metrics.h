/* The simulated engine's own figures, under vLLM's names or as Triton would count them. */
#pragma once

#include "base/buf.h"
#include "sim/batcher.h"

struct sim_metrics {
    int64_t requests, input_tokens, cached_tokens, output_tokens;
    int64_t e2e_ns, ttft_ns, queue_ns, prefill_ns, decode_ns;
};

/* For each token. The job must know when it arrived. */
void sim_metrics_count(struct sim_metrics *metrics, const struct job *job, int64_t at_ns);
void sim_metrics_write_vllm(const struct sim_metrics *metrics, const struct batcher *batcher,
                            int64_t slot_tokens, struct buf *page);
void sim_metrics_write_triton(const struct sim_metrics *metrics, struct buf *page);
