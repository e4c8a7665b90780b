#include "api/reply.h"
#include "base/clock.h"

#include "unit.h"

#define TEXT "data: {\"choices\":[{\"text\":\"語\"}]}\n\n"
#define THOUGHT "data: {\"choices\":[{\"delta\":{\"reasoning\":\"a\"}}]}\n\n"
#define COUNTED(text, n) \
    "data: {\"choices\":[{\"text\":\"" text "\"}],\"usage\":{\"completion_tokens\":" #n "}}\n\n"
#define USAGE(n, reasoning) \
    "data: {\"usage\":{\"completion_tokens\":" #n ",\"reasoning_tokens\":" #reasoning "}}\n\n"
#define FINISH(why) "data: {\"choices\":[{\"text\":\"\",\"finish_reason\":\"" why "\"}]}\n\n"
#define DONE "data: [DONE]\n\n"

struct reading {
    const char *body;
    enum outcome transport, outcome;
    int events, output_tokens, decode_tokens, hidden_tokens;
    bool estimated;
};

static const struct reading readings[] = {
    {TEXT TEXT TEXT USAGE(5, 0) DONE, OUTCOME_OK, OUTCOME_OK, 3, 5, 3, 0, false},
    {TEXT TEXT DONE, OUTCOME_OK, OUTCOME_OK, 2, 2, 1, 0, true},
    {TEXT TEXT DONE USAGE(4, 0), OUTCOME_OK, OUTCOME_OK, 2, 4, 2, 0, false},
    {TEXT TEXT USAGE(0, 0) DONE, OUTCOME_OK, OUTCOME_OK, 2, 2, 1, 0, true},
    {TEXT TEXT "data: [DONE]", OUTCOME_OK, OUTCOME_OK, 2, 2, 1, 0, true},
    {TEXT "event: ping\ndata: hi\n\ndata:\n\n" DONE, OUTCOME_OK, OUTCOME_OK, 1, 1, 0, 0, true},
    {" " TEXT TEXT DONE, OUTCOME_OK, OUTCOME_OK, 2, 2, 1, 0, true},
    /* One event has no gap, however many tokens it holds. */
    {TEXT USAGE(9, 0) DONE, OUTCOME_OK, OUTCOME_OK, 1, 9, 0, 0, false},
    /* Running counts */
    {COUNTED("a", 17) COUNTED("a", 18) COUNTED("a", 22) DONE, OUTCOME_OK, OUTCOME_OK, 3, 22, 5, 0,
     false},
    {COUNTED("", 0) COUNTED("", 1) COUNTED("", 2) COUNTED("a", 3) DONE, OUTCOME_OK, OUTCOME_OK, 3,
     3, 2, 0, false},
    {COUNTED("a", 1) COUNTED("a", 2) COUNTED("a", 2) DONE, OUTCOME_OK, OUTCOME_OK, 3, 2, 1, 0,
     false},
    {TEXT TEXT COUNTED("a", 8) DONE, OUTCOME_OK, OUTCOME_OK, 3, 8, 5, 0, false},
    /* Counts that only look as if they ran */
    {COUNTED("a", 0) COUNTED("a", 0) USAGE(2, 0) DONE, OUTCOME_OK, OUTCOME_OK, 2, 2, 1, 0, false},
    {COUNTED("", 0) TEXT TEXT USAGE(2, 0) DONE, OUTCOME_OK, OUTCOME_OK, 2, 2, 1, 0, false},
    {COUNTED("a", 1) COUNTED("a", 1) COUNTED("a", 1) DONE, OUTCOME_OK, OUTCOME_OK, 3, 3, 2, 0,
     true},
    {COUNTED("a", 1) COUNTED("a", 1) COUNTED("a", 1) USAGE(3, 0) DONE, OUTCOME_OK, OUTCOME_OK, 3, 3,
     2, 0, false},
    {COUNTED("a", 1) TEXT TEXT DONE, OUTCOME_OK, OUTCOME_OK, 3, 3, 2, 0, true},
    /* Reasoning: hidden, streamed apart, and streamed as plain text */
    {TEXT TEXT USAGE(102, 100) DONE, OUTCOME_OK, OUTCOME_OK, 2, 102, 1, 100, false},
    {THOUGHT TEXT USAGE(2, 1) DONE, OUTCOME_OK, OUTCOME_OK, 2, 2, 1, 0, false},
    {TEXT TEXT TEXT USAGE(3, 2) DONE, OUTCOME_OK, OUTCOME_OK, 3, 3, 2, 0, false},
    /* Endings */
    {TEXT FINISH("stop"), OUTCOME_RESET, OUTCOME_OK, 1, 1, 0, 0, true},
    {TEXT, OUTCOME_RESET, OUTCOME_RESET, 1, 1, 0, 0, true},
    {TEXT "data: {\"cho", OUTCOME_OK, OUTCOME_TRUNCATED, 1, 1, 0, 0, true},
    {TEXT FINISH("abort") DONE, OUTCOME_OK, OUTCOME_SERVER_ERROR, 1, 1, 0, 0, true},
    {TEXT FINISH("stop") "event: error\ndata: no\n\n", OUTCOME_OK, OUTCOME_SERVER_ERROR, 1, 1, 0, 0,
     true},
    {TEXT "data: nonsense\n\n" DONE, OUTCOME_OK, OUTCOME_MALFORMED, 1, 1, 0, 0, true},
    {FINISH("stop") DONE, OUTCOME_OK, OUTCOME_EMPTY, 0, 0, 0, 0, true},
    /* Whole replies */
    {"\n{\"choices\":[{\"text\":\"a\"}],\"usage\":{\"completion_tokens\":7}}", OUTCOME_OK,
     OUTCOME_OK, 0, 7, 0, 0, false},
    {"{\"choices\":[{\"message\":{\"content\":\"a\"}}]}", OUTCOME_OK, OUTCOME_OK, 0, UNKNOWN_COUNT,
     0, 0, true},
    {"{\"error\":\"no\"}", OUTCOME_OK, OUTCOME_SERVER_ERROR, 0, UNKNOWN_COUNT, 0, 0, true},
    {"<html>", OUTCOME_OK, OUTCOME_MALFORMED, 0, UNKNOWN_COUNT, 0, 0, true},
    {"", OUTCOME_OK, OUTCOME_EMPTY, 0, UNKNOWN_COUNT, 0, 0, true},
};

#define STEP_NS (10 * NS_PER_MS)

/* One event per step, with an extra end of a read at `cut`. */
static void play(struct reply *reply, struct span body, size_t cut, enum outcome transport) {
    int64_t at_ns = STEP_NS;
    reply_begin(reply, &(struct api_choices){.api = api_named("chat")}, 0);
    for (size_t start = 0, end = 1; end <= body.len; end++) {
        bool ends_event = end > 1 && !memcmp(body.at + end - 2, "\n\n", 2);
        if (!ends_event && end != cut && end != body.len)
            continue;
        reply_feed(reply, 200, (struct span){body.at + start, end - start}, at_ns);
        at_ns += ends_event ? STEP_NS : 0;
        start = end;
    }
    reply_end(reply, &(struct reply_ending){200, transport, "reset", "/", 0, at_ns});
}

TEST(each_reply_reads_the_same_wherever_it_is_cut) {
    struct reply reply = {0};
    for (const struct reading *want = readings; want < readings + COUNT_OF(readings); want++) {
        struct span body = span_of(want->body);
        for (size_t cut = 0; cut <= body.len; cut++) {
            play(&reply, body, cut, want->transport);
            struct reply_counts got = reply.counts;
            if (reply.outcome != want->outcome || reply.events != want->events ||
                got.output_tokens != want->output_tokens ||
                got.decoding.tokens != want->decode_tokens ||
                got.hidden_tokens != want->hidden_tokens || got.estimated != want->estimated)
                fail_msg("%s\nread as %s: %d events, %d tokens, %d decoded", want->body,
                         outcome_name(reply.outcome), (int)reply.events, got.output_tokens,
                         (int)got.decoding.tokens);
        }
    }
    reply_fini(&reply);
}

#define BLANK "data: {\"choices\":[{\"text\":\"\"}]}\n\n"
#define WORDS "data: {\"choices\":[{\"text\":\" a b c d\"}]}\n\n"
#define FOUR(event) event event event event
#define A "data: {\"choices\":[{\"text\":\" a\"}]}\n\n"
#define SILENCE FOUR(":\n\n")
#define CALL(arguments, why)                                                                    \
    "data: {\"choices\":[{\"delta\":{\"tool_calls\":[{\"function\":{\"arguments\":\"" arguments \
    "\"}}]},\"finish_reason\":\"" why "\"}]}\n\n"
#define LONG_WORD "data: {\"choices\":[{\"text\":\" international\"}]}\n\n"

TEST(the_pace_is_that_of_tokens_and_not_of_events) {
    static const struct {
        const char *body;
        int tokens, first_step, last_step;
        double tokens_per_step;
    } paces[] = {
        {FOUR(BLANK) FOUR(TEXT) USAGE(8, 0) DONE, 8, 1, 8, 1},
        {FOUR(TEXT) FOUR(BLANK) USAGE(8, 0) DONE, 8, 1, 8, 1},
        /* The count shows that these only keep the connection alive. */
        {FOUR(BLANK) FOUR(TEXT) USAGE(4, 0) DONE, 4, 5, 8, 1},
        {FOUR(WORDS) USAGE(16, 0) DONE, 16, 1, 4, 4},
        /* A first token of many bytes, and tokens that a parser ate in mid-reply. */
        {"data: {\"choices\":[{\"text\":\"<|channel|>\"}]}\n\n" FOUR(WORDS) USAGE(17, 0) DONE, 17,
         1, 5, 4},
        {FOUR(SILENCE) FOUR(A) SILENCE FOUR(A) USAGE(12, 0) DONE, 12, 17, 28, 1},
        {WORDS BLANK WORDS WORDS USAGE(12, 0) DONE, 12, 1, 4, 8.0 / 3},
        {SILENCE BLANK SILENCE BLANK SILENCE BLANK FOUR(TEXT) USAGE(7, 0) DONE, 7, 16, 19, 5.0 / 3},
        /* A count that comes after the finish reason, and reasoning that joins the count only then.
         */
        {COUNTED("a", 1) COUNTED("a", 2) FINISH("stop") SILENCE COUNTED("", 3) DONE, 3, 1, 2, 1},
        {COUNTED("a", 1)
             COUNTED("a", 2) "data: "
                             "{\"choices\":[{\"finish_reason\":\"stop\"}],\"usage\":{\"completion_"
                             "tokens\":42,\"reasoning_tokens\":40}}\n\n" DONE,
         42, 1, 2, 1},
        {FOUR(TEXT) USAGE(14, 10) DONE, 14, 1, 4, 1},
        {FOUR(TEXT) "data: "
                    "{\"usage\":{\"prompt_tokens\":9,\"completion_tokens\":4,\"total_tokens\":113,"
                    "\"prompt_tokens_details\":{\"cache_write_tokens\":100}}}\n\n" DONE,
         4, 1, 4, 1},
        /* Closing repeats, and an answer that only loops. */
        {FOUR(CALL("a ", "")) CALL("a a a a", "tool_calls") USAGE(4, 0) DONE, 4, 1, 4, 1},
        {FOUR(THOUGHT) TEXT TEXT USAGE(6, 4) DONE, 6, 1, 6, 1},
        {FOUR(THOUGHT) FOUR(TEXT) "data: "
                                  "{\"usage\":{\"prompt_tokens\":9,\"completion_tokens\":4,\"total_"
                                  "tokens\":17}}\n\n" DONE,
         8, 1, 8, 1},
        {FOUR(TEXT) "data: "
                    "{\"choices\":[{\"text\":\"語語語語\",\"finish_reason\":\"stop\"}]}\n\n" USAGE(
                        4, 0) DONE,
         4, 1, 4, 1},
    };
    struct reply reply = {0};
    for (size_t i = 0; i < COUNT_OF(paces); i++) {
        play(&reply, span_of(paces[i].body), 0, OUTCOME_OK);
        const struct decoding *decoding = &reply.counts.decoding;
        assert_int_equal(reply.counts.output_tokens, paces[i].tokens);
        assert_int_equal(reply.first_ns, paces[i].first_step * STEP_NS);
        assert_int_equal(reply.last_ns, paces[i].last_step * STEP_NS);
        assert_near((double)(decoding->tokens * STEP_NS) / (double)decoding->duration_ns,
                    paces[i].tokens_per_step, 1e-9);
    }
    reply_fini(&reply);
}

TEST(tokens_that_the_stream_does_not_place_leave_no_pace) {
    static const char *const bodies[] = {
        FOUR(SILENCE) FOUR(FOUR(LONG_WORD)) USAGE(32, 0) DONE,
        FOUR(THOUGHT) FOUR(FOUR(TEXT)) USAGE(36, 20) DONE,
    };
    struct reply reply = {0};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        play(&reply, span_of(bodies[i]), 0, OUTCOME_OK);
        assert_int_equal(reply.counts.decoding.tokens, 0);
        assert_in_range(reply.counts.decoding.unplaced_tokens, 10, 16);
    }
    reply_fini(&reply);
}

TEST(each_choice_may_have_a_count_of_its_own) {
    struct reply reply = {0};
    reply_begin(&reply, &(struct api_choices){.api = api_named("chat")}, 0);
    reply.has_choices = true;
    for (int step = 1; step <= 6; step++) {
        for (int index = step <= 4 ? 0 : 1; index < 2; index++) {
            char *event = format_text(
                step == 4 + 2 * index
                    ? "data: "
                      "{\"choices\":[{\"index\":%d,\"text\":\"a\",\"finish_reason\":\"stop\"}],"
                      "\"usage\":{\"completion_tokens\":%d}}\n\n"
                    : "data: {\"choices\":[{\"index\":%d,\"text\":\"a\"}],\"step\":%d}\n\n",
                index, step);
            reply_feed(&reply, 200, span_of(event), step * STEP_NS);
            free(event);
        }
    }
    reply_end(&reply, &(struct reply_ending){200, OUTCOME_OK, NULL, "/", 0, 7 * STEP_NS});
    assert_int_equal(reply.counts.output_tokens, 10);
    assert_int_equal(reply.counts.decoding.duration_ns, reply.counts.decoding.tokens * STEP_NS);
    reply_fini(&reply);
}

TEST(a_refusal_inside_a_stream_is_known_by_its_number_or_name) {
    static const char *const errors[] = {"{\"error\":{\"http_status_code\":429}}",
                                         "{\"error\":{\"code\":\"rate_limit_exceeded\"}}",
                                         "{\"error\":{\"type\":\"overloaded_error\"}}"};
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        assert_int_equal(event_error_status(span_of(errors[i])), 429);
    assert_int_equal(event_error_status(span_of("{\"error\":{\"type\":\"server_error\"}}")), 0);
}

TEST(only_output_moves_the_clocks) {
    static const char *const steps[] = {": hi\n\n", FINISH(""),     THOUGHT,     TEXT,
                                        TEXT,       FINISH("stop"), USAGE(3, 1), DONE};
    struct reply reply = {0};
    reply_begin(&reply, &(struct api_choices){.api = api_named("chat")}, 0);
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        reply_feed(&reply, 200, span_of(steps[i]), (int64_t)i);
    assert_int_equal(reply.first_ns, 2);
    assert_int_equal(reply.first_answer_ns, 3);
    assert_int_equal(reply.last_ns, 4);
    reply_fini(&reply);
}

TEST(a_refusal_keeps_the_servers_words_as_plain_text) {
    struct reply reply = {0};
    reply_begin(&reply, &(struct api_choices){.api = api_named("chat")}, 0);
    reply_feed(&reply, 429, span_of("{\"error\":{\"message\":\"slow\\u001b[31m\\ndown\"}}"), 1);
    reply_end(&reply, &(struct reply_ending){429, OUTCOME_OK, NULL, "/v1/x", 0, 1});
    assert_int_equal(reply.outcome, OUTCOME_REFUSED);
    assert_string_equal(buf_text(&reply.message),
                        "HTTP 429 Too Many Requests: slow [31m down (at /v1/x)");
    reply_fini(&reply);
}

RUN_TESTS(CASE(each_reply_reads_the_same_wherever_it_is_cut),
          CASE(the_pace_is_that_of_tokens_and_not_of_events),
          CASE(tokens_that_the_stream_does_not_place_leave_no_pace),
          CASE(each_choice_may_have_a_count_of_its_own),
          CASE(a_refusal_inside_a_stream_is_known_by_its_number_or_name),
          CASE(only_output_moves_the_clocks), CASE(a_refusal_keeps_the_servers_words_as_plain_text))
