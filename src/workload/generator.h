/* The requests of one point, in turn: which prompt each has, how long it is, and what it shares. */
#pragma once

#include "workload/conversation.h"
#include "workload/workload.h"

enum { UNKNOWN_LENGTH = -1 };

/* What goes between the texts of a request, in its API. */
struct joints {
    const char *before_reply, *after_reply, *between_inputs;
    const char *after_system; /* NULL if a system prompt has no role of its own */
};

/* One request. It writes the same text each time. */
struct request_spec {
    uint64_t number;
    size_t item; /* a row, or a prompt of the corpus */
    enum prompt_form form;
    int32_t input_tokens, output_tokens; /* of one text; either may be UNKNOWN_LENGTH */
    int32_t shared_tokens;               /* that earlier requests had too */
    float shared_share; /* of a row's tokens, the same; only the server knows how many it has */
    struct span fields; /* the row's own members, each after a comma */
    unsigned traits;    /* of enum request_trait */
    bool has_system_role;
    uint32_t group;
    bool is_warmup;
    struct conversation *conversation; /* or NULL */
};

static inline int32_t request_spec_shared_text_tokens(const struct request_spec *order,
                                                      int32_t input_tokens) {
    return input_tokens > order->shared_tokens
               ? (int32_t)(order->shared_share * (float)(input_tokens - order->shared_tokens))
               : 0;
}

struct generator {
    struct workload *workload;
    const struct corpus *corpus; /* or NULL */
    struct joints joints;
    uint64_t key;           /* sets this point's shared text apart from any other's */
    bool warms_up_in_order; /* the measured rows follow those of the warm-up, as Megatron's do */
    size_t warmup_items, items;
    size_t shard, shards;  /* it takes every `shards`th item */
    uint64_t *seen_blocks; /* a hash set */
    size_t seen_mask;
};

void generator_init(struct generator *generator, struct workload *workload, struct range input,
                    struct joints joints, uint64_t key);
/* A length of 0 asks for the data's own. */
struct request_spec generator_next(struct generator *generator, bool is_warmup,
                                   int32_t input_tokens, int32_t output_tokens,
                                   struct conversation *conversation);
/* Appends the prompt, in the order's form. */
void generator_write(const struct generator *generator, const struct request_spec *order,
                     struct buf *out);
/* `total_tokens` is the prompt's and the reply's, or below 0 after a failure. */
void generator_finish(const struct request_spec *order, int32_t total_tokens);
/* How many different prompts there are; 0 if there is no end of them. */
size_t generator_item_count(const struct generator *generator);
void generator_fini(struct generator *generator);
