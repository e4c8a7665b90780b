/* vLLM's names for the APIs. */
#pragma once

#include "api/api.h"
#include "base/error.h"

/* NULL, with the choices in `err`, for a back end that we lack. */
const struct api *vllm_backend_api(const char *backend, struct error *err);
/* The usual back end for an API, or the API's own name if vLLM has none. */
const char *vllm_backend_of(const char *api);
