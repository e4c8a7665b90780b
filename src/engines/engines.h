/* What each engine accepts and where it says what. Data only; docs/engines.md has the sources. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Request fields beyond the plain OpenAI ones. The probe gives up the lower bits first. */
enum engine_field {
    FIELD_CONTINUOUS_USAGE = 1,
    FIELD_IGNORE_EOS = 2,
    FIELD_INCLUDE_USAGE = 4,
};

/* A value on one of the engine's JSON pages. Dots in the key go down into objects. */
struct engine_fact {
    const char *route, *key; /* with no key, the whole page */
};

/* LiteLLM's /health generates on every model behind it, at a price. This route is free. */
#define ENGINE_LIVENESS_ROUTE "/health/liveliness"

struct engine {
    const char *name;
    const char *owners[2];    /* as owned_by in /v1/models */
    struct engine_fact mark;  /* for an engine that /v1/models does not give away */
    const char *mark_value;   /* NULL if any will do */
    const char *health_route; /* NULL if it has none */
    struct engine_fact version[2];
    struct engine_fact context_tokens; /* besides what /v1/models says */
    struct engine_fact slots;          /* how many requests it serves at once */
    const char *metrics_route;         /* if it is not /metrics */
    const char *context_remedy;
    const char *cache_report_flag; /* without which its replies leave out their cached tokens */
    const char *tokenize_field;    /* of POST /tokenize; NULL if it has none */
    struct engine_fact role;       /* "router" if its pages need ?model= */
    /* How to get POST /start_profile and /stop_profile; NULL if it has no such routes. */
    const char *profiler_remedy;
    const char *reset_route;  /* a POST that empties its prefix cache, or NULL */
    const char *reset_remedy; /* how to get that route, or to do without it */
    unsigned fields;
    bool ignores_eos_with_tools; /* it makes no grammar of tools that need not be called */
    bool caches_replies;         /* unless a request has "cache": {"no-cache": true} */
    bool simulated, metrics_on_own_port;
    /* The name of its own API, if it has none of OpenAI's routes. Its models are then found as in
     * the KServe protocol. */
    const char *own_api;
};

extern const struct engine engines[];
extern const size_t engine_count;
/* Stands for any server that is not recognised. */
extern const struct engine *const engine_unknown;

/* Triton has two rows, one for each of its front ends. This gives the OpenAI one. */
const struct engine *engine_named(const char *name);
/* NULL unless this API is one engine's own. */
const struct engine *engine_with_own_api(const char *api);
