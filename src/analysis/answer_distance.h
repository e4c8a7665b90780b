/* How far replies are from their reference, by each of the measures in docs/answers.md. */
#pragma once

#include "recording/answers.h"

struct answer_pair {
    const struct answer *reference, *reply;
};

struct answer_comparison {
    struct answer_distances distances;
    struct answer_pair examples[ANSWER_MEASURES]; /* the pair that is farthest apart by each */
    size_t pairs;
};

/* Pairs each reply with the reference's reply to the same prompt, if it has one. Log-probabilities
 * and words count up to `horizon` tokens into a reply. */
struct answer_comparison answers_compare(const struct answer_set *reference,
                                         const struct answer_set *replies, size_t horizon);
/* The share of replies that are empty, or that end in one short piece again and again. */
double answers_stuck_share(const struct answer_set *replies);
