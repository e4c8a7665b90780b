/* How a point's streams showed their tokens: one by one, in blocks, or not at all. */
#pragma once

#include "analysis/finding.h"
#include "recording/records.h"

/* Sums over the measured streams that succeeded. */
struct delivery {
    double streams;
    double at_once, in_blocks; /* streams that came in one burst, and in several */
    double untimed;            /* streams whose tokens could not be placed in time */
    double with_other_steps;   /* streams for which the server did more than decode */
    double held_back;          /* streams that opened with many tokens */
    double hidden_tokens, held_back_tokens, unplaced_tokens;
    double tokens_per_event;
};

struct delivery delivery_of(const struct point_recording *point);
/* Raises hidden-tokens and stream-buffered where they apply. */
void delivery_audit(const struct delivery *delivery, struct findings *findings);

/* Whether the gaps between events are those of a buffer, and say nothing of the model. */
static inline bool delivery_is_buffered(const struct delivery *delivery) {
    return delivery->at_once + delivery->in_blocks > delivery->streams / 2;
}
