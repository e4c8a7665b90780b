#include "engines/engines.h"

#include <string.h>

#include "base/memory.h"

enum { EVERY_FIELD = FIELD_INCLUDE_USAGE | FIELD_IGNORE_EOS | FIELD_CONTINUOUS_USAGE };

#define THROUGH_NO_GATEWAY "give --url the engine's own address, and not a gateway's"

const struct engine engines[] = {
    {
        .name = "vllm",
        .owners = {"vllm", "vllm-frontend-rs"},
        .health_route = "/health",
        .version = {{"/version", "version"}},
        .context_remedy = "--max-model-len",
        .cache_report_flag = "--enable-prompt-tokens-details",
        .profiler_remedy = "start vLLM with --profiler-config '{\"profiler\": \"torch\", "
                           "\"torch_profiler_dir\": \"DIR\"}', or an older one with "
                           "VLLM_TORCH_PROFILER_DIR=DIR",
        .reset_route = "/reset_prefix_cache",
        .reset_remedy = "start vLLM with VLLM_SERVER_DEV_MODE=1",
        .tokenize_field = "prompt",
        .fields = EVERY_FIELD,
        .ignores_eos_with_tools = true,
    },
    {
        .name = "sglang",
        .owners = {"sglang"},
        .health_route = "/health",
        .version = {{"/server_info", "version"}, {"/get_server_info", "version"}},
        .context_remedy = "--context-length",
        .cache_report_flag = "--enable-cache-report",
        .profiler_remedy = THROUGH_NO_GATEWAY,
        .reset_route = "/flush_cache",
        .reset_remedy = THROUGH_NO_GATEWAY,
        .tokenize_field = "prompt",
        .fields = EVERY_FIELD,
        .ignores_eos_with_tools = true,
    },
    {
        .name = "llama.cpp",
        .owners = {"llamacpp"},
        .health_route = "/health",
        .version = {{"/props", "build_info"}},
        .context_tokens = {"/props", "default_generation_settings.n_ctx"},
        .slots = {"/props", "total_slots"},
        .role = {"/props", "role"},
        .context_remedy = "-c, which is shared out among the -np slots",
        /* Erasing its slots leaves the prompts that it keeps in host memory. */
        .reset_remedy = "turn the cache off with --extra-body '{\"cache_prompt\": false}'",
        .tokenize_field = "content",
        .fields = FIELD_INCLUDE_USAGE | FIELD_IGNORE_EOS,
    },
    {
        .name = "tensorrt-llm",
        .owners = {"tensorrt_llm"},
        .health_route = "/health",
        .version = {{"/version", "version"}},
        .metrics_route = "/prometheus/metrics", /* its /metrics is JSON */
        .context_remedy = "--max_seq_len",
        .profiler_remedy = "use a build that has it, or run the server under nsys",
        .fields = EVERY_FIELD,
        .ignores_eos_with_tools = true,
    },
    {
        .name = "dynamo",
        .owners = {"nvidia"},
        .health_route = "/health",
        .fields = EVERY_FIELD,
        .ignores_eos_with_tools = true,
    },
    {
        .name = "litellm",
        .mark = {ENGINE_LIVENESS_ROUTE, NULL},
        .health_route = ENGINE_LIVENESS_ROUTE,
        .caches_replies = true,
        .fields = FIELD_INCLUDE_USAGE | FIELD_IGNORE_EOS,
    },
    {
        .name = "triton",
        .owners = {"Triton Inference Server"},
        .health_route = "/health/ready",
        .fields = FIELD_INCLUDE_USAGE | FIELD_IGNORE_EOS,
    },
    {
        .name = "triton",
        .mark = {"/v2", "name"},
        .mark_value = "triton",
        .health_route = "/v2/health/ready",
        .version = {{"/v2", "version"}},
        .fields = FIELD_INCLUDE_USAGE | FIELD_IGNORE_EOS,
        .metrics_on_own_port = true,
        .own_api = "triton",
    },
    {
        .name = "megatron",
        .mark = {"/v1/health", "service"},
        .mark_value = "Megatron Inference Server",
        .health_route = "/v1/health",
        .profiler_remedy = "use a build of Megatron-LM that has it",
        .fields = FIELD_INCLUDE_USAGE | FIELD_IGNORE_EOS,
    },
    {
        .name = "ollama",
        .mark = {"/api/version", "version"},
        .version = {{"/api/version", "version"}},
        .context_remedy = "OLLAMA_CONTEXT_LENGTH",
        .fields = FIELD_INCLUDE_USAGE,
    },
    {
        .name = "tgi",
        .mark = {"/info", "router"},
        .mark_value = "text-generation-router",
        .health_route = "/health",
        .version = {{"/info", "version"}},
        .context_tokens = {"/info", "max_total_tokens"},
        .context_remedy = "--max-total-tokens",
        .tokenize_field = "inputs",
        .fields = FIELD_INCLUDE_USAGE,
    },
    {
        .name = "sim",
        .owners = {"llmdyno-sim"},
        .health_route = "/health",
        .version = {{"/version", "version"}},
        .context_remedy = "--context-tokens",
        .profiler_remedy = THROUGH_NO_GATEWAY,
        .reset_route = "/reset_prefix_cache",
        .reset_remedy = THROUGH_NO_GATEWAY,
        .fields = EVERY_FIELD,
        .ignores_eos_with_tools = true,
        .simulated = true,
    },
    {
        .name = "openai",
        .profiler_remedy = THROUGH_NO_GATEWAY,
        .reset_remedy = "if it is vLLM or SGLang, say so with --engine",
        .fields = FIELD_INCLUDE_USAGE | FIELD_IGNORE_EOS,
    },
};

const size_t engine_count = COUNT_OF(engines);
const struct engine *const engine_unknown = &engines[COUNT_OF(engines) - 1];

const struct engine *engine_named(const char *name) {
    for (size_t i = 0; name && i < engine_count; i++)
        if (!strcmp(engines[i].name, name))
            return &engines[i];
    return NULL;
}

const struct engine *engine_with_own_api(const char *api) {
    for (size_t i = 0; i < engine_count; i++)
        if (engines[i].own_api && !strcmp(engines[i].own_api, api))
            return &engines[i];
    return NULL;
}
