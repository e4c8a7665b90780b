#include "compat/vllm_backends.h"

#include "base/memory.h"

/* An API's usual name comes first. */
static const struct {
    const char *name, *api;
} backends[] = {
    {"openai", "completions"},
    {"vllm", "completions"},
    {"sglang", "completions"},
    {"openai-comp", "completions"},
    {"openai-chat", "chat"},
    {"openai-responses", "responses"},
    {"openai-audio", "transcription"},
    {"vllm-rerank", "rerank"},
    {"openai-embeddings", "embeddings"},
    {"infinity-embeddings", "embeddings"},
};

const struct api *vllm_backend_api(const char *backend, struct error *err) {
    for (size_t i = 0; i < COUNT_OF(backends); i++)
        if (!strcmp(backend, backends[i].name))
            return api_named(backends[i].api);
    struct buf names = {0};
    for (size_t i = 0; i < COUNT_OF(backends); i++)
        buf_printf(&names, "%s%s", i ? ", " : "", backends[i].name);
    error_set(err, ERROR_INPUT,
              "--backend %s is not supported; give one of %s, or use llmdyno run, whose --api "
              "takes %s",
              backend, buf_text(&names), api_names(0).text);
    buf_fini(&names);
    return NULL;
}

const char *vllm_backend_of(const char *api) {
    for (size_t i = 0; api && i < COUNT_OF(backends); i++)
        if (!strcmp(api, backends[i].api))
            return backends[i].name;
    return api ? api : backends->name;
}
