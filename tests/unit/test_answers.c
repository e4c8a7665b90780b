/* The answer check's reader, stored form and verdicts, on made-up replies. */
#include "analysis/answers.h"
#include "api/answer_reader.h"
#include "base/random.h"
#include "store/answers_json.h"

#include "unit.h"

enum { PROMPTS = 16, TOKENS = 8 };

static struct answer_set read_one(const char *api_name, const char *body) {
    const struct api *const *api = apis;
    while (strcmp((*api)->name, api_name) != 0)
        api++;
    struct answer_set set = {0};
    struct answer answer = {0};
    answer_read(*api, span_of(body), &(struct transcript){0}, &answer);
    APPEND(set.items, set.count) = answer;
    return set;
}

TEST(each_dialect_gives_the_same_token) {
#define LISTED                                                                                 \
    "[{\"token\":\"\\u00e9\",\"logprob\":-0.5,\"top_logprobs\":[{\"token\":\"é\",\"logprob\"" \
    ":-0.5},{\"token\":\"b\",\"logprob\":-9999},{\"token\":\"c\",\"logprob\":null}]}]"
    static const char *const replies[][2] = {
        {"completions",
         "{\"choices\":[{\"text\":\"é\",\"logprobs\":{\"tokens\":[\"é\"],\"token_logprobs\":[-0.5],"
         "\"top_logprobs\":[{\"\\u00e9\":-0.5,\"b\":-9999,\"c\":null}]}}]}"},
        {"chat",
         "data: {\"choices\":[{\"delta\":{\"content\":\"é\"},\"logprobs\":{\"content\":" LISTED
         "}}]}\n\n"},
        {"responses",
         "data: {\"type\":\"response.output_text.delta\",\"delta\":\"é\",\"logprobs\":" LISTED
         "}\n\ndata: {\"type\":\"response.output_text.done\",\"text\":\"é\",\"logprobs\":" LISTED
         "}\n\n"}};
    uint16_t chosen = 0;
    for (size_t i = 0; i < COUNT_OF(replies); i++) {
        struct answer_set set = read_one(replies[i][0], replies[i][1]);
        assert_int_equal(set.items->token_count, 1);
        const struct answer_token *token = set.items->tokens;
        chosen = i ? chosen : token->chosen;
        assert_true(token->chosen == chosen && token->top[0] == chosen && token->top_count == 2);
        assert_near(token->logprobs[0], -0.5, 0);
        assert_near(token->logprobs[1], LOWEST_LOGPROB, 0);
        answer_set_fini(&set);
    }
}

TEST(reasoning_is_read_once) {
    static const char *const replies[][2] = {
        {"chat",
         "data: "
         "{\"choices\":[{\"delta\":{\"reasoning\":\"So\",\"reasoning_content\":\"So\"}}]}\n\n"},
        {"messages", "data: {\"type\":\"content_block_delta\",\"index\":0,\"delta\":{\"type\":"
                     "\"thinking_delta\",\"thinking\":\"So\"}}\n\n"},
        {"responses", "data: {\"type\":\"response.reasoning_text.delta\",\"delta\":\"So\"}\n\n"}};
    for (size_t i = 0; i < COUNT_OF(replies); i++) {
        struct answer_set set = read_one(replies[i][0], replies[i][1]);
        assert_string_equal(set.items->text, "So");
        answer_set_fini(&set);
    }
}

/* One model's replies, with normal noise of that many nats in each log-probability. */
static struct answer_set replies_with(double noise, size_t count, struct random *random) {
    struct answer_set set = {0};
    for (size_t i = 0; i < count; i++) {
        struct answer answer = {format_text("prompt %zu", i), format_text("a reply to %zu", i),
                                alloc_zeroed(TOKENS, sizeof *answer.tokens), .token_count = TOKENS};
        for (struct answer_token *token = answer.tokens; token < answer.tokens + TOKENS; token++)
            for (; token->top_count < TOP_TOKENS; token->top_count++) {
                token->top[token->top_count] = token->top_count;
                token->logprobs[token->top_count] =
                    (float)fmin(noise * random_normal(random) - 2 - token->top_count, 0);
            }
        APPEND(set.items, set.count) = answer;
    }
    return set;
}

/* An idle server that repeats itself exactly, and has that noise in a small batch. */
static struct answer_fingerprint fingerprint_with(double batch_noise, struct random *random) {
    struct answer_fingerprint idle = {.api = copy_text("chat"),
                                      .replies = replies_with(0, PROMPTS, random)};
    struct answer_set batched = replies_with(batch_noise, PROMPTS / 2, random);
    idle.noise = answers_noise(&idle.replies, &idle.replies);
    answers_add_batch_noise(&idle, &batched);
    answer_set_fini(&batched);
    return idle;
}

static enum answers_state state_under_load(double batch_noise, double load_noise, size_t answered,
                                           struct random *random) {
    struct answer_fingerprints kept = {0};
    APPEND(kept.items, kept.count) = fingerprint_with(batch_noise, random);
    struct loaded_answers loaded = {.same_prompts = replies_with(load_noise, answered, random)};
    enum answers_state state = answers_judge_load(kept.items, &loaded).state;
    answer_set_fini(&loaded.same_prompts);
    answer_fingerprints_fini(&kept);
    return state;
}

TEST(the_limit_follows_the_noise_of_a_batch_only_so_far) {
    static const struct {
        double batch_noise, load_noise;
        enum answers_state expected;
    } cases[] = {{0, 0, ANSWERS_SAME},     {0, 0.1, ANSWERS_SAME},    {0, 0.3, ANSWERS_CHANGED},
                 {0.3, 0.3, ANSWERS_SAME}, {0.3, 1, ANSWERS_CHANGED}, {1, 1, ANSWERS_CHANGED}};
    struct random random = {1};
    for (size_t i = 0; i < 100 * COUNT_OF(cases); i++) {
        size_t row = i % COUNT_OF(cases);
        assert_int_equal(
            state_under_load(cases[row].batch_noise, cases[row].load_noise, PROMPTS, &random),
            cases[row].expected);
    }
}

TEST(a_missing_reply_leaves_a_doubt_but_hides_no_change) {
    struct random random = {2};
    assert_int_equal(state_under_load(0, 0, PROMPTS - 1, &random), ANSWERS_UNKNOWN);
    assert_int_equal(state_under_load(0, 0, 0, &random), ANSWERS_UNKNOWN);
    assert_int_equal(state_under_load(0, 1, PROMPTS / 2, &random), ANSWERS_CHANGED);
}

static enum answers_state state_against_itself(struct answer_fingerprint own) {
    struct answer_fingerprints kept = {0};
    APPEND(kept.items, kept.count) = own;
    enum answers_state state = answers_judge(&kept, &kept).state;
    answer_fingerprints_fini(&kept);
    return state;
}

TEST(a_fingerprint_that_ran_out_of_time_is_not_the_same) {
    struct random random = {5};
    struct answer_fingerprint half = {.api = copy_text("chat"),
                                      .replies = replies_with(0, PROMPTS / 2, &random)};
    assert_int_equal(state_against_itself(half), ANSWERS_UNKNOWN);
    struct answer_fingerprint asked_once = fingerprint_with(0, &random);
    asked_once.noise = answers_noise(&asked_once.replies, &(struct answer_set){0});
    assert_int_equal(state_against_itself(asked_once), ANSWERS_UNKNOWN);
}

TEST(twins_that_cannot_be_judged_leave_a_doubt) {
    struct random random = {6};
    struct answer_fingerprints kept = {0};
    APPEND(kept.items, kept.count) = fingerprint_with(0, &random);
    struct answer_set same = kept.items->replies;
    struct loaded_answers whole = {same, same, same}, cut = {same, same, {same.items, 2}};
    assert_int_equal(answers_judge_load(kept.items, &whole).state, ANSWERS_SAME);
    assert_int_equal(answers_judge_load(kept.items, &cut).state, ANSWERS_UNKNOWN);
    answer_fingerprints_fini(&kept);
}

TEST(a_class_that_one_side_lacks_leaves_a_doubt) {
    struct random random = {3};
    struct answer_fingerprints both = {0};
    for (int i = 0; i < 2; i++) {
        APPEND(both.items, both.count) = fingerprint_with(0, &random);
        both.items[i].class_name = format_text("class%d", i);
    }
    struct answer_fingerprints first = {both.items, 1};
    assert_int_equal(answers_judge(&both, &both).state, ANSWERS_SAME);
    assert_int_equal(answers_judge(&both, &first).state, ANSWERS_UNKNOWN);
    assert_int_equal(answers_judge(&first, &both).state, ANSWERS_UNKNOWN);
    answer_fingerprints_fini(&both);
}

TEST(a_stored_fingerprint_is_read_as_it_was) {
    struct random random = {4};
    struct answer_fingerprints made = {0}, read;
    APPEND(made.items, made.count) = fingerprint_with(0.1, &random);
    json_t *stored = answer_fingerprints_to_json(&made);
    assert_true(answer_fingerprints_from_json(&read, stored));
    struct answers_verdict verdict = answers_judge(&read, &made);
    assert_near(verdict.distance, 0, 0);
    assert_near(verdict.limit, answers_judge(&made, &made).limit, 1e-3);
    json_decref(stored);
    answer_fingerprints_fini(&made);
    answer_fingerprints_fini(&read);
}

RUN_TESTS(CASE(each_dialect_gives_the_same_token), CASE(reasoning_is_read_once),
          CASE(the_limit_follows_the_noise_of_a_batch_only_so_far),
          CASE(a_missing_reply_leaves_a_doubt_but_hides_no_change),
          CASE(a_fingerprint_that_ran_out_of_time_is_not_the_same),
          CASE(twins_that_cannot_be_judged_leave_a_doubt),
          CASE(a_class_that_one_side_lacks_leaves_a_doubt),
          CASE(a_stored_fingerprint_is_read_as_it_was))
