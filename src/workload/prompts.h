/* Synthetic prompts of a chosen length in the server's own tokens. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "workload/words.h"

/* Any two prompts of a run differ within this many words. */
enum { PROMPT_UNIQUE_WORDS = 4 };
#define PROMPT_PAD "."

/* What text costs on one server, in tokens. */
struct calibration {
    bool counted;        /* the server gave counts; otherwise these are assumptions */
    bool one_token_each; /* so `word_tokens` need not be looked at */
    uint32_t word_count; /* prompts use this many of the words */
    double word_tokens[WORD_COUNT];
    double pad_tokens;
    double overhead_tokens;      /* the chat template and start tokens */
    double turn_overhead_tokens; /* what the template adds for a reply and the message after it */
};

struct prompts {
    struct calibration calibration;
    uint64_t salt;
    uint64_t next_number;
    uint8_t word_bytes[WORD_COUNT];
};

void prompts_init(struct prompts *prompts, const char *salt);
/* Appends prompt `number`, which needs no escaping. The same arguments give the same text. */
void prompts_write(const struct prompts *prompts, uint64_t number, int32_t tokens, struct buf *out);
/* The same for a part of a prompt: no template is counted in. */
void prompts_write_words(const struct prompts *prompts, uint64_t number, double tokens,
                         struct buf *out);
/* The salt is the few words that open prompt `number` and set it apart from any other. */
void prompts_write_salt(const struct prompts *prompts, uint64_t number, struct buf *out);
double prompts_salt_tokens(const struct prompts *prompts, uint64_t number);
/* How many leading tokens two different prompts can have in common. */
int32_t prompts_shared_tokens(const struct prompts *prompts);
