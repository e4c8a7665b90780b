/* A staggered start shortens the requests at both ends of a point: its openers, and those of its
 * cool-down. */
#pragma once

#include "load/scheduler.h"

/* Whether requests can be shortened, and the server has so far kept to the lengths. */
bool shortening_works(const struct scheduler *scheduler);
/* Before the generator's turn: chooses the whole request that an opener is the end of. Returns the
 * opener's tokens, or 0 if the request is no opener. */
int32_t shortening_choose_opener(struct scheduler *scheduler, struct request_record *request);
/* After it: shortens the dispatch's spec, if it is to be. */
void shortening_apply(struct scheduler *scheduler, struct dispatch *dispatch, int32_t opener_tokens,
                      int64_t now_ns);
