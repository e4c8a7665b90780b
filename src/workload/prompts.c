#include "workload/prompts.h"

#include <math.h>

#include "base/random.h"

/* The words of one prompt, in order. */
struct word_source {
    uint64_t serial; /* its digits choose the leading words */
    int serial_digits;
    uint32_t word_count;
    struct random random;
};

void prompts_init(struct prompts *prompts, const char *salt) {
    *prompts = (struct prompts){
        .calibration = {.one_token_each = true, .word_count = WORD_COUNT},
        .salt = random_hash(0, span_of(salt)),
    };
}

static struct word_source word_source_of(const struct prompts *prompts, uint64_t number) {
    /* Multiplying by a prime permutes the serials, whatever the number of words. */
    const uint64_t prime = 1000000007;
    return (struct word_source){.serial = (prompts->salt >> 2) + number * prime,
                                .serial_digits = PROMPT_UNIQUE_WORDS,
                                .word_count = prompts->calibration.word_count,
                                .random = random_keyed(prompts->salt, number)};
}

static inline uint32_t next_word(struct word_source *source) {
    if (!source->serial_digits)
        return random_below(&source->random, source->word_count);
    uint32_t word = (uint32_t)(source->serial % source->word_count);
    source->serial /= source->word_count;
    source->serial_digits--;
    return word;
}

struct layout {
    int64_t words, pads;
};

static struct layout lay_out(const struct calibration *costs, struct word_source source,
                             double left) {
    if (costs->one_token_each)
        return (struct layout){left < 1 ? 1 : llround(left), 0};
    struct layout layout = {0};
    for (;; layout.words++) {
        double cost = costs->word_tokens[next_word(&source)];
        double may_overshoot = costs->pad_tokens > 0 ? 1e-6 : cost / 2;
        if (layout.words && cost > left + may_overshoot)
            break;
        left -= cost;
    }
    if (costs->pad_tokens > 0 && left > 0)
        layout.pads = llround(left / costs->pad_tokens);
    return layout;
}

void prompts_write(const struct prompts *prompts, uint64_t number, int32_t tokens,
                   struct buf *out) {
    prompts_write_words(prompts, number, tokens - prompts->calibration.overhead_tokens, out);
}

void prompts_write_salt(const struct prompts *prompts, uint64_t number, struct buf *out) {
    struct word_source source = word_source_of(prompts, number);
    for (int i = 0; i < PROMPT_UNIQUE_WORDS; i++)
        buf_add_text(out, common_words[next_word(&source)]);
}

double prompts_salt_tokens(const struct prompts *prompts, uint64_t number) {
    const struct calibration *costs = &prompts->calibration;
    struct word_source source = word_source_of(prompts, number);
    double tokens = 0;
    for (int i = 0; i < PROMPT_UNIQUE_WORDS; i++)
        tokens += costs->one_token_each ? 1 : costs->word_tokens[next_word(&source)];
    return tokens;
}

void prompts_write_words(const struct prompts *prompts, uint64_t number, double tokens,
                         struct buf *out) {
    struct word_source source = word_source_of(prompts, number);
    struct layout layout = lay_out(&prompts->calibration, source, tokens);
    char *start = buf_reserve(out, (size_t)(layout.words * WORD_BYTES + layout.pads)), *at = start;
    for (int64_t i = 0; i < layout.words; i++) {
        const char *word = common_words[next_word(&source)];
        memcpy(at, word, WORD_BYTES);
        at += strlen(word);
        /* One pad to a word, since a run of them would merge into fewer tokens. */
        if (i < layout.pads)
            *at++ = PROMPT_PAD[0];
    }
    for (int64_t i = layout.words; i < layout.pads; i++)
        *at++ = PROMPT_PAD[0];
    out->len += (size_t)(at - start);
}

int32_t prompts_shared_tokens(const struct prompts *prompts) {
    const struct calibration *costs = &prompts->calibration;
    double most_per_word = 1;
    for (uint32_t i = 0; !costs->one_token_each && i < costs->word_count; i++)
        most_per_word = fmax(most_per_word, costs->word_tokens[i] + costs->pad_tokens);
    return (int32_t)ceil(costs->overhead_tokens + PROMPT_UNIQUE_WORDS * most_per_word);
}
