/* What a server answered to the prompts of the answer check. docs/answers.md explains the check. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { QUESTION_COUNT = 16, TOP_TOKENS = 5 };
/* A token that is less likely, or that a server gives as null or -Infinity, counts as this. */
#define LOWEST_LOGPROB (-16.0)

/* One generated token, and the likeliest in its place. Tokens are kept as hashes of their text. */
struct answer_token {
    float logprobs[TOP_TOKENS];
    uint16_t top[TOP_TOKENS], top_count, chosen;
};

struct answer {
    char *prompt; /* without its tag, and shortened if long; replies are paired by it */
    char *text;   /* any reasoning and then the reply, as one clean line */
    struct answer_token *tokens; /* none if the server gave no log-probabilities */
    size_t token_count;
    bool has_long_prompt;
};

struct answer_set {
    struct answer *items;
    size_t count;
};

/* The ways in which replies can be far from their reference. */
enum answer_measure {
    MEASURE_REPETITION,
    MEASURE_LOGPROBS,
    MEASURE_WORST_STRETCH,
    MEASURE_TEXT,
    MEASURE_DAMAGED_PART,
    ANSWER_MEASURES
};

struct answer_distances {
    double of[ANSWER_MEASURES]; /* NaN if there is no telling */
};

/* Of one model on one replica, while it was idle. */
struct answer_fingerprint {
    char *class_name; /* NULL without a mix */
    char *api;
    size_t replica;
    struct answer_set replies;
    struct answer_distances noise; /* between those and later askings */
};

struct answer_fingerprints {
    struct answer_fingerprint *items;
    size_t count;
};

/* Its key in saved files. */
const char *answer_measure_name(enum answer_measure measure);
void answer_set_fini(struct answer_set *set);
void answer_fingerprints_fini(struct answer_fingerprints *fingerprints);
