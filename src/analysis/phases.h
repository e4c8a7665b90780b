/* Prefill and decode apart: a pure function of the points that `llmdyno phases` ran. */
#pragma once

#include "analysis/fit.h"
#include "analysis/summary.h"

struct prefill_cell {
    double input_tokens, ms, margin_ms;
    double server_ms; /* by the server's own timings */
    double joules_per_token;
};

struct decode_cell {
    double batch, input_tokens, output_tokens;
    double ms_per_token, margin_ms; /* by the better method; NaN if the batch never ran together */
    double streamed_ms_per_token, difference_ms_per_token, server_ms_per_token;
    double joules_per_token;
};

/* A batch of one, with every other member NaN. */
extern const struct decode_cell unknown_decode_cell;

struct interference {
    bool known;
    double streams, input_tokens;
    double usual_gap_ms, longest_gap_ms, lost_ms, ttft_ms;
};

struct phases {
    struct prefill_cell *prefill;
    size_t prefill_count;
    struct fit prefill_fit;
    struct decode_cell *decode;
    size_t decode_count;
    const struct decode_cell *headline; /* batch 1 at the shortest context, or NULL */
    struct fit by_batch, by_context; /* against requests beyond the first; against context tokens */
    struct interference interference;
    bool energy_is_of_cpu;
    struct findings findings;
};

void phases_init(struct phases *phases, const struct summary *points, size_t count);
void phases_fini(struct phases *phases);

/* Whether the point's tokens came one by one, so that their times mean something. */
bool point_streamed(const struct summary *point);
/* Whether all requests of its batch were served at once. Whole replies show that only beside
 * `brief`, the same batch with short ones. */
bool point_ran_together(const struct summary *point, const struct summary *brief);
