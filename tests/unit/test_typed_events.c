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
        {"responses", "{\"status\":\"in_progress\",\"output\":[{\"content\":\"a\"}]}",
         OUTCOME_TRUNCATED},
        {"responses", OUTPUT_DELTA DATA("[DONE]"), OUTCOME_TRUNCATED},
        {"messages", TEXT_DELTA DATA("[DONE]"), OUTCOME_TRUNCATED},
        {"messages", TEXT_DELTA STOP("") DATA("[DONE]"), OUTCOME_OK},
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

#define FOUR(events) events events events events
#define ITEM(type) \
    DATA("{\"type\":\"response.output_item.added\",\"item\":{\"type\":\"" type "\"}}")
#define BLOCK(type) DATA("{\"content_block\":{\"type\":\"" type "\"}}")
#define DELTA(type, text) DATA("{\"type\":\"response." type ".delta\",\"delta\":\"" text "\"}")
#define SUMMARY DELTA("reasoning_summary_text", "a")
#define COUNTED(all, reasoning)                              \
    ENDING("completed", "\"usage\":{\"output_tokens\":" #all \
                        ",\"output_tokens_details\":{\"reasoning_tokens\":" #reasoning "}}")
#define ENDS_AT(tokens) \
    DATA("{\"delta\":{\"stop_reason\":\"end_turn\"},\"usage\":{\"output_tokens\":" #tokens "}}")
#define WORDS DATA("{\"delta\":{\"text\":\" a b c d\"}}")

TEST(work_that_the_stream_does_not_show_leaves_no_tpot) {
    static const struct {
        const char *api, *body;
        int32_t tokens;
        bool has_tpot;
    } cases[] = {
        {"responses", ITEM("reasoning") FOUR(OUTPUT_DELTA) COUNTED(9, 5), 9, true},
        {"responses", FOUR(OUTPUT_DELTA) ITEM("reasoning") OUTPUT_DELTA COUNTED(10, 5), 10, false},
        {"responses", FOUR(OUTPUT_DELTA) ITEM("reasoning") OUTPUT_DELTA COUNTED(5, 0), 5, true},
        {"responses", FOUR(OUTPUT_DELTA) ITEM("web_search_call") OUTPUT_DELTA COUNTED(6, 0), 6,
         false},
        {"responses", FOUR(OUTPUT_DELTA) ITEM("compaction") COUNTED(5, 0), 5, false},
        {"responses", ITEM("mcp_list_tools") FOUR(OUTPUT_DELTA) COUNTED(4, 0), 4, true},
        {"responses", FOUR(SUMMARY) OUTPUT_DELTA COUNTED(5, 4), 5, true},
        {"responses", FOUR(FOUR(SUMMARY)) OUTPUT_DELTA COUNTED(5, 4), 5, false},
        {"responses", FOUR(FOUR(SUMMARY)) OUTPUT_DELTA COUNTED(21, 20), 21, false},
        {"messages", BLOCK("text") FOUR(WORDS) ENDS_AT(20), 20, true},
        {"messages", BLOCK("thinking") FOUR(WORDS) ENDS_AT(20), 20, false},
        {"messages", BLOCK("redacted_thinking") FOUR(WORDS) ENDS_AT(20), 20, false},
        {"messages", FOUR(TEXT_DELTA) BLOCK("mcp_tool_result") TEXT_DELTA ENDS_AT(5), 5, false},
        {"messages", START("") FOUR(TEXT_DELTA) START("") FOUR(TEXT_DELTA) ENDS_AT(4), 4, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reply reply = read_as(cases[i].api, cases[i].body, NULL);
        assert_int_equal(reply.outcome, OUTCOME_OK);
        assert_int_equal(reply.counts.output_tokens, cases[i].tokens);
        if ((reply.counts.decoding.tokens > 0) != cases[i].has_tpot)
            fail_msg("case %zu", i);
        reply_fini(&reply);
    }
}

TEST(what_the_model_writes_for_a_built_in_tool_is_output) {
    struct reply reply =
        read_as("responses",
                ITEM("code_interpreter_call") DELTA("code_interpreter_call_code", "a")
                    DELTA("mcp_call_arguments", "b") DELTA("audio", "c") COUNTED(3, 0),
                NULL);
    assert_int_equal(reply.events, 3);
    reply_fini(&reply);
}

TEST(a_compaction_counts_with_the_prompt_that_it_read) {
    struct reply reply =
        read_as("messages",
                TEXT_DELTA STOP(",\"iterations\":[{\"type\":\"compaction\",\"input_tokens\":100,"
                                "\"cache_read_input_tokens\":900,\"output_tokens\":8},{\"type\":"
                                "\"message\",\"input_tokens\":20}],\"input_tokens\":20"),
                NULL);
    assert_int_equal(reply.usage.input_tokens, 1020);
    assert_int_equal(reply.usage.cached_tokens, 900);
    assert_int_equal(reply.counts.output_tokens, 9);
    reply_fini(&reply);
}

TEST(the_answer_is_parsed_apart_from_commentary_and_built_in_tools) {
#define SAYS(text) ITEM("message") DELTA("output_text", text)
#define WRITES(text) DATA("{\"delta\":{\"text\":\"" text "\"}}")
#define SEARCH               \
    BLOCK("server_tool_use") \
    DATA("{\"delta\":{\"type\":\"input_json_delta\",\"partial_json\":\"{}\"}}")
    static const struct {
        const char *api, *body;
        bool is_json;
    } cases[] = {
        {"responses", SAYS("Well.") SAYS("{}") COUNTED(2, 0), true},
        {"responses", SAYS("{}") SAYS("Well.") COUNTED(2, 0), false},
        {"responses", SAYS("{}") ITEM("message") COUNTED(1, 0), true},
        {"messages", WRITES("Well.") SEARCH WRITES("{}") ENDS_AT(3), true},
        {"messages", WRITES("Well.") WRITES("{}") ENDS_AT(2), false},
        {"messages", WRITES("[1e999]") ENDS_AT(1), true},
        {"messages", WRITES("[1e999") ENDS_AT(1), false},
        {"messages", WRITES("{\\\"\\\\u0000\\\":1}") ENDS_AT(1), true},
        {"messages", WRITES("[\\\"\\\\ud83d\\\"]") ENDS_AT(1), true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct transcript transcript = {0};
        struct reply reply = read_as(cases[i].api, cases[i].body, &transcript);
        if (transcript_calls_tool(&transcript) ||
            transcript_is_json(&transcript) != cases[i].is_json)
            fail_msg("case %zu", i);
        transcript_fini(&transcript);
        reply_fini(&reply);
    }
}

TEST(rerank_counts_each_document_once_and_no_part_of_the_tokens) {
#define COUNTS "{\"score\":1,\"meta_info\":{\"prompt_tokens\":5}}"
    static const struct {
        const char *body;
        int32_t scores, tokens;
    } cases[] = {
        {"[{\"index\":1,\"score\":1},{\"index\":1,\"score\":2}]", 1, UNKNOWN_COUNT},
        {"[" COUNTS ",{\"score\":1}]", 2, UNKNOWN_COUNT},
        {"{\"results\":[" COUNTS "," COUNTS "],\"usage\":null}", 2, 10},
        {"{\"usage\":{\"prompt_tokens\":0,\"total_tokens\":7},\"results\":[" COUNTS "]}", 1, 7},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct event event;
        assert_true(api_named("rerank")->decode(span_of(cases[i].body), &event));
        assert_int_equal(event.scores, cases[i].scores);
        assert_int_equal(event.usage.input_tokens, cases[i].tokens);
    }
}

TEST(a_call_is_kept_once_wherever_its_arguments_come) {
#define CALL(id, arguments)                                                                        \
    "{\"type\":\"function_call\",\"call_id\":\"" id "\",\"name\":\"f\",\"arguments\":\"" arguments \
    "\"}"
#define CALL_IS(step, id, arguments) \
    DATA("{\"type\":\"response.output_item." step "\",\"item\":" CALL(id, arguments) "}")
#define OPENS(id) CALL_IS("added", id, "")
#define ARGUMENTS DELTA("function_call_arguments", "[1]")
#define COPY ENDING("completed", "\"output\":[" CALL("c", "[1]") "]")
    static const struct {
        const char *body;
        size_t calls;
    } cases[] = {
        {OPENS("c") COPY, 1},
        {OUTPUT_DELTA COPY, 1},
        {OPENS("c") CALL_IS("done", "c", "[1]") COUNTED(2, 0), 1},
        {OPENS("c")
             DATA("{\"type\":\"response.function_call_arguments.done\",\"arguments\":\"[1]\"}")
                 COUNTED(2, 0),
         1},
        {OPENS("c") ARGUMENTS OPENS("d") ARGUMENTS CALL_IS("done", "c", "[1]")
             CALL_IS("done", "d", "[1]") COUNTED(4, 0),
         2},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct transcript transcript = {0};
        struct reply reply = read_as("responses", cases[i].body, &transcript);
        assert_int_equal(transcript.call_count, cases[i].calls);
        assert_string_equal(buf_text(&transcript.calls->arguments), "[1]");
        transcript_fini(&transcript);
        reply_fini(&reply);
    }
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
          CASE(work_that_the_stream_does_not_show_leaves_no_tpot),
          CASE(what_the_model_writes_for_a_built_in_tool_is_output),
          CASE(a_compaction_counts_with_the_prompt_that_it_read),
          CASE(the_answer_is_parsed_apart_from_commentary_and_built_in_tools),
          CASE(rerank_counts_each_document_once_and_no_part_of_the_tokens),
          CASE(a_call_is_kept_once_wherever_its_arguments_come),
          CASE(json_inside_a_string_comes_out_with_its_meaning))
