/* Which requests --cancel hangs up on, and when. */
#pragma once

#include "recording/request_record.h"

/* After how many tokens, or 0 for a request that is read to its end. `place` is the request's among
 * those of its stage. */
int32_t hang_up_tokens(double share, uint64_t seed, int64_t place,
                       const struct request_record *request);
