/* Files of results and baselines, whichever tool wrote them. */
#pragma once

#include "gate/result_set.h"

/* A run folder, a folder of them, a result.json, a baseline, or the results of Megatron, vLLM or
 * SGLang. Call result_set_fini whatever it returns. */
bool result_set_read(struct result_set *set, const char *path, struct error *err);
/* Records a run in a baseline file as baseline_put does, or in Megatron's format if the file is
 * Megatron's. */
bool baseline_record(const char *path, const char *platform, const json_t *figures, bool force,
                     struct buf *dropped, struct error *err);
