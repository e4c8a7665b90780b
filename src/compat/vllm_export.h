/* A point as `vllm bench serve` would report it, by its definitions. */
#pragma once

#include "report/result.h"

struct vllm_choices {
    const char *metrics; /* a comma list of ttft, tpot, itl and e2el */
    const double *percentiles;
    size_t percentile_count;
    bool detailed;
};

/* For the result's latest point, whose recording this is. */
json_t *vllm_export(const struct result *result, const struct point_recording *point,
                    const struct vllm_choices *choices);
/* Its familiar summary, from that. */
void vllm_write_summary(const json_t *exported, struct buf *out);
