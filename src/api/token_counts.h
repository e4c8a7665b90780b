/* How many tokens a reply held, and which choice held which. */
#pragma once

#include "api/reply.h"

/* Fills in the reply's `counts`. It is the last step of reading it. */
void token_counts_settle(struct reply *reply, int64_t sent_ns);
