/* Fits recorded sessions to a server. */
#pragma once

#include "workload/workload.h"

/* A system prompt that opens several sessions becomes one standing passage, since a production
 * server would have it cached. */
void scripts_share_system_prompts(struct scripts *scripts);
/* Leaves out the sessions that would not fit the context. A data set's conversation is ended early
 * instead. `output_tokens` is the longest reply that the options ask for, or 0. */
bool scripts_fit(struct workload *workload, int32_t output_tokens, struct error *err);
