#include "engines/metric_names.h"

#include "base/memory.h"

#define METRIC_SPEC(code, column, kind) {column, kind},
const struct metric_spec metric_specs[METRIC_KINDS] = {METRICS(METRIC_SPEC)};

/* clang-format off */
#define PLAIN(name, code) {name, METRIC_##code, .scale = 1}
#define HISTOGRAM(name, code) PLAIN(name "_sum", code##_S), PLAIN(name "_count", code##_COUNT)
/* clang-format on */

const struct metric_name metric_names[] = {
    HISTOGRAM("vllm:e2e_request_latency_seconds", E2E),
    HISTOGRAM("vllm:time_to_first_token_seconds", TTFT),
    HISTOGRAM("vllm:request_queue_time_seconds", QUEUE),
    HISTOGRAM("vllm:request_prefill_time_seconds", PREFILL),
    HISTOGRAM("vllm:request_decode_time_seconds", DECODE),
    HISTOGRAM("vllm:inter_token_latency_seconds", GAP),
    HISTOGRAM("vllm:time_per_output_token_seconds", GAP), /* a gap, despite its name */
    PLAIN("vllm:prompt_tokens_total", INPUT_TOKENS),
    PLAIN("vllm:generation_tokens_total", OUTPUT_TOKENS),
    PLAIN("vllm:prefix_cache_hits_total", CACHED_TOKENS),
    PLAIN("vllm:gpu_prefix_cache_hits_total", CACHED_TOKENS),
    PLAIN("vllm:prefix_cache_queries_total", CACHE_QUERIES),
    PLAIN("vllm:gpu_prefix_cache_queries_total", CACHE_QUERIES),
    PLAIN("vllm:num_preemptions_total", PREEMPTIONS),
    PLAIN("vllm:spec_decode_num_drafts_total", DRAFTS),
    PLAIN("vllm:spec_decode_num_draft_tokens_total", DRAFTED_TOKENS),
    PLAIN("vllm:spec_decode_num_accepted_tokens_total", ACCEPTED_TOKENS),
    PLAIN("vllm:num_requests_running", RUNNING),
    PLAIN("vllm:num_requests_waiting", WAITING),
    PLAIN("vllm:kv_cache_usage_perc", KV_USE), /* from 0 to 1, despite its name */
    PLAIN("vllm:gpu_cache_usage_perc", KV_USE),

    HISTOGRAM("sglang:e2e_request_latency_seconds", E2E),
    HISTOGRAM("sglang:time_to_first_token_seconds", TTFT),
    HISTOGRAM("sglang:queue_time_seconds", QUEUE),
    HISTOGRAM("sglang:inter_token_latency_seconds", GAP),
    HISTOGRAM("sglang:time_per_output_token_seconds", GAP),
    PLAIN("sglang:prompt_tokens_total", INPUT_TOKENS),
    PLAIN("sglang:generation_tokens_total", OUTPUT_TOKENS),
    PLAIN("sglang:cached_tokens_total", CACHED_TOKENS),
    PLAIN("sglang:num_retracted_requests_total", PREEMPTIONS),
    PLAIN("sglang:num_running_reqs", RUNNING),
    PLAIN("sglang:num_queue_reqs", WAITING),
    PLAIN("sglang:token_usage", KV_USE),
    PLAIN("sglang:spec_accept_rate", ACCEPTANCE_RATE),
    PLAIN("sglang:spec_accept_length", ACCEPTANCE_LENGTH),

    PLAIN("llamacpp:prompt_seconds_total", PREFILL_S),
    PLAIN("llamacpp:tokens_predicted_seconds_total", DECODE_S),
    PLAIN("llamacpp:prompt_tokens_total", INPUT_TOKENS), /* less the cached ones */
    PLAIN("llamacpp:tokens_predicted_total", OUTPUT_TOKENS),
    PLAIN("llamacpp:requests_processing", RUNNING),
    PLAIN("llamacpp:requests_deferred", WAITING),
    PLAIN("llamacpp:kv_cache_usage_ratio", KV_USE),

    HISTOGRAM("trtllm_e2e_request_latency_seconds", E2E),
    HISTOGRAM("trtllm_time_to_first_token_seconds", TTFT),
    HISTOGRAM("trtllm_request_queue_time_seconds", QUEUE),
    HISTOGRAM("trtllm_request_prefill_time_seconds", PREFILL),
    HISTOGRAM("trtllm_request_decode_time_seconds", DECODE),
    PLAIN("trtllm_prompt_tokens_total", INPUT_TOKENS),
    PLAIN("trtllm_generation_tokens_total", OUTPUT_TOKENS),
    PLAIN("trtllm_prompt_cached_tokens_total", CACHED_TOKENS),
    PLAIN("trtllm_num_requests_running", RUNNING),
    PLAIN("trtllm_num_requests_waiting", WAITING),
    PLAIN("trtllm_kv_cache_utilization", KV_USE),
    PLAIN("trtllm_spec_decode_num_draft_tokens_total", DRAFTED_TOKENS),
    PLAIN("trtllm_spec_decode_num_accepted_tokens_total", ACCEPTED_TOKENS),
    PLAIN("trtllm_spec_decode_acceptance_length", ACCEPTANCE_LENGTH),

    HISTOGRAM("dynamo_frontend_request_duration_seconds", E2E),
    HISTOGRAM("dynamo_frontend_time_to_first_token_seconds", TTFT),
    HISTOGRAM("dynamo_frontend_inter_token_latency_seconds", GAP),
    PLAIN("dynamo_frontend_input_sequence_tokens_sum", INPUT_TOKENS),
    PLAIN("dynamo_frontend_output_tokens_total", OUTPUT_TOKENS),
    PLAIN("dynamo_frontend_output_sequence_tokens_sum", OUTPUT_TOKENS),
    PLAIN("dynamo_frontend_cached_tokens_sum", CACHED_TOKENS),
    {"dynamo_frontend_inflight_requests", METRIC_RUNNING, .scale = 1, .includes_waiting = true},
    PLAIN("dynamo_frontend_queued_requests", WAITING), /* those with no token yet */

    HISTOGRAM("tgi_request_duration", E2E),
    HISTOGRAM("tgi_request_queue_duration", QUEUE),
    PLAIN("tgi_request_input_length_sum", INPUT_TOKENS),
    PLAIN("tgi_request_generated_tokens_sum", OUTPUT_TOKENS),
    PLAIN("tgi_batch_current_size", RUNNING),
    PLAIN("tgi_queue_size", WAITING),

    {"nv_inference_request_duration_us", METRIC_TRITON_REQUEST_S, .scale = 1e-6},
    {"nv_inference_request_summary_us_sum", METRIC_TRITON_REQUEST_S, .scale = 1e-6},
    PLAIN("nv_inference_request_success", TRITON_REQUEST_COUNT),
    PLAIN("nv_inference_request_summary_us_count", TRITON_REQUEST_COUNT),
    {"nv_inference_queue_duration_us", METRIC_TRITON_QUEUE_S, .scale = 1e-6},
    {"nv_inference_queue_summary_us_sum", METRIC_TRITON_QUEUE_S, .scale = 1e-6},
    PLAIN("nv_inference_request_success", TRITON_QUEUE_COUNT),
    PLAIN("nv_inference_queue_summary_us_count", TRITON_QUEUE_COUNT),
    {"nv_inference_first_response_histogram_ms_sum", METRIC_TTFT_S, .scale = 1e-3},
    PLAIN("nv_inference_first_response_histogram_ms_count", TTFT_COUNT),
    PLAIN("nv_inference_pending_request_count", WAITING),
};

const size_t metric_name_count = COUNT_OF(metric_names);
