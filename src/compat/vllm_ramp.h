/* vLLM's ramp-up, whose rate rises with each request and not with time. */
#pragma once

#include <jansson.h>

#include "analysis/result.h"
#include "base/buf.h"
#include "base/error.h"

struct vllm_ramp {
    const char *strategy; /* NULL for no ramp */
    int64_t start_per_s, end_per_s;
};

bool vllm_ramp_check(const struct vllm_ramp *ramp, int64_t requests, struct error *err);
/* Appends a --rate-plan of small steps that has just those requests, and takes as long. */
void vllm_ramp_add_plan(const struct vllm_ramp *ramp, int64_t requests, struct buf *out);
/* Adds the ramp's keys to vLLM's result. */
void vllm_ramp_export(const struct vllm_ramp *ramp, int64_t requests, const struct result *result,
                      const struct point_recording *point, json_t *json);
