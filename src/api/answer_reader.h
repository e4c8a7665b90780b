/* Reads a finished reply again for the answer check: its reasoning and log-probabilities, for which
 * the measuring path has no time. */
#pragma once

#include "api/api.h"
#include "recording/answers.h"
#include "workload/transcript.h"

/* Sets the answer's text and tokens from a reply's body, streamed or whole, and its transcript. */
void answer_read(const struct api *api, struct span body, const struct transcript *transcript,
                 struct answer *answer);
