#include "workload/prompts.h"

#include <math.h>

#include "base/random.h"

/* One random number gives several words. */
enum { DRAW_BITS = 16, WORDS_PER_DRAW = 64 / DRAW_BITS };

/* The words of one prompt, in order. */
struct word_source {
    uint64_t serial; /* its digits choose the leading words */
    int serial_digits;
    uint32_t word_count;
    struct random random;
    uint64_t draw;
    int drawn_words; /* that are left in `draw` */
};

void prompts_init(struct prompts *prompts, const char *salt) {
    *prompts = (struct prompts){
        .calibration = {.one_token_each = true, .word_count = WORD_COUNT},
        .salt = random_hash(0, span_of(salt)),
    };
    for (size_t i = 0; i < WORD_COUNT; i++)
        prompts->word_bytes[i] = (uint8_t)strlen(common_words[i]);
}

static struct word_source word_source_of(const struct prompts *prompts, uint64_t number) {
    /* Multiplying by a prime permutes the serials, whatever the number of words. */
    const uint64_t prime = 1000000007;
    return (struct word_source){.serial = (prompts->salt >> 2) + number * prime,
                                .serial_digits = PROMPT_UNIQUE_WORDS,
                                .word_count = prompts->calibration.word_count,
                                .random = random_keyed(prompts->salt, number)};
}

static inline uint32_t take_drawn_word(uint64_t *draw, uint32_t word_count) {
    uint32_t word = (uint32_t)(*draw % (1 << DRAW_BITS)) * word_count >> DRAW_BITS;
    *draw >>= DRAW_BITS;
    return word;
}

static inline uint32_t next_word(struct word_source *source) {
    if (source->serial_digits) {
        uint32_t word = (uint32_t)(source->serial % source->word_count);
        source->serial /= source->word_count;
        source->serial_digits--;
        return word;
    }
    if (!source->drawn_words) {
        source->draw = random_next(&source->random);
        source->drawn_words = WORDS_PER_DRAW;
    }
    source->drawn_words--;
    return take_drawn_word(&source->draw, source->word_count);
}

static inline char *put_word(const struct prompts *prompts, uint32_t word, char *at) {
    memcpy(at, common_words[word], WORD_BYTES);
    return at + prompts->word_bytes[word];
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
    /* The last words get a pad each, since a run of pads would merge into fewer tokens. */
    int64_t bare_words = layout.words - layout.pads, done = 0;
    for (; done < bare_words && source.serial_digits; done++)
        at = put_word(prompts, next_word(&source), at);
    /* The same words as next_word would give, with no branch between those of one draw. */
    for (; done + WORDS_PER_DRAW <= bare_words; done += WORDS_PER_DRAW) {
        uint64_t draw = random_next(&source.random);
#pragma GCC unroll 4
        for (int i = 0; i < WORDS_PER_DRAW; i++)
            at = put_word(prompts, take_drawn_word(&draw, source.word_count), at);
    }
    for (; done < layout.words; done++) {
        at = put_word(prompts, next_word(&source), at);
        if (done >= bare_words)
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
