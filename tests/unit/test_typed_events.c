/* The corners of Responses, Messages and rerank, and of parsing a reply as JSON. */
#include "api/reply.h"

#include "unit.h"

#define DATA(json) "data: " json "\n\n"
#define TEXT_DELTA DATA("{\"type\":\"content_block_delta\",\"delta\":{\"text\":\"a\"}}")
#define START(usage) DATA("{\"type\":\"message_start\",\"message\":{\"usage\":{" usage "}}}")
#define STOP(usage)                                                                         \
    DATA("{\"type\":\"message_delta\",\"delta\":{\"stop_reason\":\"end_turn\"},\"usage\":{" \
         "\"output_tokens\":1" usage "}}")
#define OUTPUT_DELTA DATA("{\"delta\":\"a\",\"type\":\"response.output_text.delta\"}")
#define ENDING(type, members) DATA("{\"type\":\"response." type "\",\"response\":{" members "}}")

/* A byte at a time. The caller finishes it. */
static struct reply read_as(const char *api, const char *body, struct transcript *transcript) {
    struct reply reply = {0};
    reply_begin(&reply, &(struct api_choices){.api = api_named(api)}, 0);
    reply.transcript = transcript;
    for (size_t i = 0; body[i]; i++)
        reply_feed(&reply, 200, (struct span){body + i, 1}, 1 + (int64_t)i * NS_PER_MS);
    reply_end(&reply, &(struct reply_ending){.status = 200, .path = "/", .at_ns = NS_PER_S});
    return reply;
}

TEST(anthropics_prompt_is_the_sum_of_the_latest_of_each_part) {
#define CACHED "\"input_tokens\":12,\"cache_read_input_tokens\":24"
    static const struct {
        const char *body;
        int32_t input, cached;
    } cases[] = {
        {START(CACHED) TEXT_DELTA STOP(""), 36, 24},
        {START(CACHED) TEXT_DELTA STOP(",\"input_tokens\":12"), 36, 24},
        {START(CACHED) TEXT_DELTA STOP(",\"input_tokens\":0,\"cache_read_input_tokens\":0"), 36,
         24},
        {START("\"input_tokens\":36") TEXT_DELTA STOP("," CACHED), 36, 24},
        {START("\"input_tokens\":0") TEXT_DELTA STOP(",\"input_tokens\":36"), 36, UNKNOWN_COUNT},
        {START(CACHED ",\"cache_creation_input_tokens\":5") TEXT_DELTA STOP(""), 41, 24},
        {TEXT_DELTA STOP(""), UNKNOWN_COUNT, UNKNOWN_COUNT},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reply reply = read_as("messages", cases[i].body, NULL);
        assert_int_equal(reply.outcome, OUTCOME_OK);
        assert_int_equal(reply.usage.input_tokens, cases[i].input);
        assert_int_equal(reply.usage.cached_tokens, cases[i].cached);
        reply_fini(&reply);
    }
}

TEST(the_count_that_opens_a_message_is_not_its_total) {
    struct reply reply = read_as("messages",
                                 START("\"output_tokens\":1")
                                     TEXT_DELTA TEXT_DELTA DATA("{\"type\":\"message_stop\"}"),
                                 NULL);
    assert_int_equal(reply.outcome, OUTCOME_OK);
    assert_true(reply.counts.estimated && reply.counts.output_tokens == 2);
    reply_fini(&reply);
}

TEST(each_ending_has_its_outcome) {
    static const struct {
        const char *api, *body;
        enum outcome outcome;
    } cases[] = {
        {"responses", OUTPUT_DELTA ENDING("incomplete", "\"error\":null"), OUTCOME_OK},
        {"responses", OUTPUT_DELTA ENDING("completed", "\"status\":\"incomplete\""), OUTCOME_OK},
        {"responses", OUTPUT_DELTA ENDING("completed", "\"status\":\"cancelled\""),
         OUTCOME_SERVER_ERROR},
        {"responses", OUTPUT_DELTA ENDING("completed", "\"status\":\"failed\""),
         OUTCOME_SERVER_ERROR},
        {"responses",
         OUTPUT_DELTA ENDING("incomplete", "\"incomplete_details\":{\"reason\":\"abort\"}"),
         OUTCOME_SERVER_ERROR},
        {"responses", OUTPUT_DELTA ENDING("failed", "\"error\":{\"code\":\"rate_limit_exceeded\"}"),
         OUTCOME_REFUSED},
        {"responses", OUTPUT_DELTA DATA("{\"error\":{\"message\":\"no\"}}"), OUTCOME_SERVER_ERROR},
        {"responses", OUTPUT_DELTA ENDING("in_progress", "\"status\":\"completed\""),
         OUTCOME_TRUNCATED},
        {"responses",
         DATA("{\"type\":\"response.output_text.done\",\"text\":\"a\"}") ENDING("completed", ""),
         OUTCOME_EMPTY},
        {"responses", "{\"status\":\"queued\",\"output\":[]}", OUTCOME_EMPTY},
        {"responses", "{\"status\":\"failed\",\"output\":[]}", OUTCOME_SERVER_ERROR},
        {"messages",
         TEXT_DELTA DATA("{\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}"),
         OUTCOME_REFUSED},
        {"messages", TEXT_DELTA STOP("") DATA("{\"type\":\"error\"}"), OUTCOME_SERVER_ERROR},
        {"messages", TEXT_DELTA DATA("{\"delta\":{\"stop_reason\":\"abort\"}}"),
         OUTCOME_SERVER_ERROR},
        {"messages", TEXT_DELTA DATA("{\"delta\":{\"stop_reason\":null}}"), OUTCOME_TRUNCATED},
        {"messages", DATA("{\"delta\":{\"signature\":\"a\"}}") DATA("{\"type\":\"message_stop\"}"),
         OUTCOME_EMPTY},
        {"rerank", "{\"results\":[{\"index\":0,\"relevance_score\":null}]}", OUTCOME_EMPTY},
        {"rerank", "{\"object\":\"error\",\"message\":\"no\"}", OUTCOME_SERVER_ERROR},
        {"rerank", "[{\"score\":1}", OUTCOME_MALFORMED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reply reply = read_as(cases[i].api, cases[i].body, NULL);
        if (reply.outcome != cases[i].outcome)
            fail_msg("%s was read as %s", cases[i].body, outcome_name(reply.outcome));
        reply_fini(&reply);
    }
}

TEST(reasoning_that_is_counted_and_never_streamed_is_hidden) {
    static const char *const cases[][2] = {
        {"responses", OUTPUT_DELTA OUTPUT_DELTA ENDING(
                          "completed", "\"usage\":{\"output_tokens\":52,\"output_tokens_details\":{"
                                       "\"reasoning_tokens\":50}}")},
        {"messages", TEXT_DELTA TEXT_DELTA DATA(
                         "{\"delta\":{\"stop_reason\":\"end_turn\"},\"usage\":{\"output_tokens\":"
                         "52,\"output_tokens_details\":{\"thinking_tokens\":50}}}")}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reply reply = read_as(cases[i][0], cases[i][1], NULL);
        assert_int_equal(reply.counts.output_tokens, 52);
        assert_int_equal(reply.counts.hidden_tokens, 50);
        assert_int_equal(reply.counts.decoding.tokens, 1);
        reply_fini(&reply);
    }
}

TEST(arguments_may_come_only_in_the_last_event) {
#define CALL "{\"type\":\"function_call\",\"call_id\":\"c\",\"name\":\"f\",\"arguments\":"
    struct transcript transcript = {0};
    struct reply reply =
        read_as("responses",
                DATA("{\"type\":\"response.output_item.added\",\"item\":" CALL "\"\"}}")
                    ENDING("completed", "\"output\":[" CALL "\"[1]\"}]"),
                &transcript);
    assert_int_equal(transcript.call_count, 1);
    assert_string_equal(buf_text(&transcript.calls->arguments), "[1]");
    transcript_fini(&transcript);
    reply_fini(&reply);
}

TEST(json_inside_a_string_comes_out_with_its_meaning) {
    struct buf out = {0};
    json_add_embedded(&out, span_of("{\\u0022a\\\":\\n\\\"\\u00e9\\ud83d\\ude00\\\\n\\/\\\"}"));
    assert_string_equal(buf_text(&out), "{\"a\":\n\"\\u00e9\\ud83d\\ude00\\n/\"}");
    buf_fini(&out);
}

RUN_TESTS(CASE(anthropics_prompt_is_the_sum_of_the_latest_of_each_part),
          CASE(the_count_that_opens_a_message_is_not_its_total), CASE(each_ending_has_its_outcome),
          CASE(reasoning_that_is_counted_and_never_streamed_is_hidden),
          CASE(arguments_may_come_only_in_the_last_event),
          CASE(json_inside_a_string_comes_out_with_its_meaning))
