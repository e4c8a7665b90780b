/* Learns what words cost from the server's own counts, so that no tokenizer is needed. */
#pragma once

#include "base/error.h"
#include "base/range.h"
#include "workload/prompts.h"
#include "workload/request.h"

/* Each takes the inside of a JSON string, and sets `*tokens` below 0 if the server does not say. */
struct token_counter {
    /* By a short generation, so the chat template is included. */
    bool (*count_prompt)(void *server, struct span text, int32_t *tokens, struct error *err);
    /* By the tokenize route, which is quicker. */
    bool (*count_text)(void *server, struct span text, int32_t *tokens, struct error *err);
    /* As count_prompt, for a user's text, a reply and another text. */
    bool (*count_turns)(void *server, const struct span texts[3], int32_t *tokens,
                        struct error *err);
    void *server;
    /* As count_prompt, for a request with media. */
    bool (*count_request)(void *server, const struct request *request, int32_t *tokens,
                          struct error *err);
};

/* `input` spans every length that the run asks for. It fails if the server cannot take one. */
bool prompts_calibrate(struct prompts *prompts, const struct token_counter *counter,
                       struct range input, struct error *err);
/* Once calibrated: learns what the template adds to each later turn of a conversation. */
bool prompts_calibrate_turns(struct prompts *prompts, const struct token_counter *counter,
                             struct error *err);
/* Once calibrated: whether the server takes a prompt of this length without cutting it. */
bool prompts_try_length(struct prompts *prompts, const struct token_counter *counter,
                        int32_t tokens, struct error *err);

/* Counts what a text adds to a prompt, by the quickest way that the server has. */
struct text_counter {
    const struct token_counter *counter;
    struct prompts *prompts;
    bool is_quick;
    int32_t lead_tokens; /* what the tokenize route counts before the text */
};

bool text_counter_init(struct text_counter *text_counter, const struct token_counter *counter,
                       struct prompts *prompts, struct error *err);
/* `*tokens` is 0 or less if the server does not say. */
bool text_counter_count(struct text_counter *text_counter, struct span text, int32_t *tokens,
                        struct error *err);
