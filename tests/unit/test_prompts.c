#include "base/random.h"
#include "workload/calibrate.h"

#include "unit.h"

enum vocabulary { WORDS, ONE_DEAR_WORD, LETTER_PAIRS, FOUR_CHARACTERS, ELEVEN_TENTHS };

struct fake_server {
    enum vocabulary vocabulary;
    int32_t template_tokens, truncates_at;
    bool can_tokenize;
    int probes;
};

static int32_t tokens_in(enum vocabulary vocabulary, struct span text) {
    if (vocabulary == FOUR_CHARACTERS)
        return (int32_t)text.len / 4;
    int32_t tokens = 0;
    for (struct span word; span_split(&text, " ", &word);) {
        struct span rest = word, letters;
        span_split(&rest, PROMPT_PAD, &letters);
        int32_t pads = (int32_t)(word.len - letters.len);
        if (vocabulary == LETTER_PAIRS && word.len)
            tokens += 1 + (int32_t)(letters.len + 1) / 2 + pads;
        else if (vocabulary == ONE_DEAR_WORD && word.len)
            tokens += 1 + span_is(letters, common_words[20] + 1) + pads;
        else
            tokens += word.len > 0;
    }
    return vocabulary == ELEVEN_TENTHS ? tokens * 11 / 10 : tokens;
}

static bool count_prompt(void *context, struct span text, int32_t *tokens, struct error *err) {
    (void)err;
    struct fake_server *server = context;
    server->probes++;
    *tokens = server->template_tokens + tokens_in(server->vocabulary, text);
    if (server->truncates_at && *tokens > server->truncates_at)
        *tokens = server->truncates_at;
    return true;
}

static bool count_text(void *context, struct span text, int32_t *tokens, struct error *err) {
    (void)err;
    const struct fake_server *server = context;
    *tokens = server->can_tokenize ? tokens_in(server->vocabulary, text) : -1;
    return true;
}

static bool calibrate(struct prompts *prompts, struct fake_server *server, struct range input,
                      struct error *err) {
    prompts_init(prompts, "salt");
    return prompts_calibrate(
        prompts, &(struct token_counter){count_prompt, count_text, .server = server}, input, err);
}

TEST(lengths_are_exact_in_any_vocabulary) {
    struct random random = {3};
    struct prompts prompts;
    struct buf text = {0};
    for (enum vocabulary vocabulary = WORDS; vocabulary <= ELEVEN_TENTHS; vocabulary++) {
        for (int variant = 0; variant < 4; variant++) {
            struct fake_server server = {vocabulary, variant & 1 ? 30 : 0,
                                         .can_tokenize = variant & 2};
            struct range input = {48, .max = 4000};
            assert_true(calibrate(&prompts, &server, input, &(struct error){0}));
            for (uint64_t number = 0; number < 200; number++) {
                int32_t asked = range_draw(input, &random);
                text.len = 0;
                prompts_write(&prompts, number, asked, &text);
                /* A count that is rounded cannot take every value. */
                assert_near(server.template_tokens + tokens_in(vocabulary, buf_span(&text)), asked,
                            vocabulary >= FOUR_CHARACTERS);
            }
        }
    }
    buf_fini(&text);
}

TEST(a_usual_vocabulary_takes_three_probes) {
    struct prompts prompts;
    struct fake_server server = {WORDS, .template_tokens = 9};
    assert_true(calibrate(&prompts, &server, (struct range){512, .max = 512}, &(struct error){0}));
    assert_int_equal(server.probes, 3);
    assert_near(prompts.calibration.overhead_tokens, 9, 0);
}

TEST(lengths_that_the_server_cannot_take_are_refused) {
    struct prompts prompts;
    struct error err;
    struct fake_server server = {WORDS, 30, .truncates_at = 2048};
    assert_false(calibrate(&prompts, &server, (struct range){4000, .max = 4000}, &err));
    assert_non_null(strstr(err.message, "cut a prompt of 4000 tokens to 2048"));
    assert_false(calibrate(&prompts, &server, (struct range){30, .max = 64}, &err));
    assert_non_null(strstr(err.message, "adds 30 tokens"));
}

static int ascending(const void *left, const void *right) {
    return memcmp(left, right, sizeof(uint64_t));
}

TEST(no_two_prompts_share_their_first_words) {
    enum { PROMPTS = 200000 };
    uint64_t *hashes = alloc_zeroed(PROMPTS, sizeof *hashes);
    struct prompts prompts;
    struct buf text = {0};
    prompts_init(&prompts, "salt");
    prompts.calibration.word_count = 48;
    for (uint64_t number = 0; number < PROMPTS; number++) {
        text.len = 0;
        prompts_write(&prompts, number, PROMPT_UNIQUE_WORDS, &text);
        hashes[number] = random_hash(0, buf_span(&text));
    }
    qsort(hashes, PROMPTS, sizeof *hashes, ascending);
    for (size_t i = 1; i < PROMPTS; i++)
        assert_true(hashes[i] != hashes[i - 1]);
    free(hashes);
    buf_fini(&text);
}

TEST(a_shorter_text_begins_a_longer_one) {
    struct prompts prompts;
    struct buf longest = {0}, text = {0};
    prompts_init(&prompts, "salt");
    prompts_write_words(&prompts, 7, 100, &longest);
    for (int tokens = 1; tokens <= 100; tokens++) {
        text.len = 0;
        prompts_write_words(&prompts, 7, tokens, &text);
        assert_int_equal(tokens_in(WORDS, buf_span(&text)), tokens);
        assert_memory_equal(text.at, longest.at, text.len);
    }
    buf_fini(&longest);
    buf_fini(&text);
}

RUN_TESTS(CASE(a_shorter_text_begins_a_longer_one), CASE(lengths_are_exact_in_any_vocabulary),
          CASE(a_usual_vocabulary_takes_three_probes),
          CASE(lengths_that_the_server_cannot_take_are_refused),
          CASE(no_two_prompts_share_their_first_words))
