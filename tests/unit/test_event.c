/* The scanner against Jansson, on seeded random events. */
#include <jansson.h>

#include "api/openai.h"
#include "base/random.h"

#include "unit.h"

#define PICK(random, array) ((array)[random_below(random, COUNT_OF(array))])

static json_t *random_value(struct random *random, int depth) {
    static const char *const keys[] = {"text", "content", "usage", "error", "choices", "é\"\\", ""};
    static const char *const texts[] = {"", " the", "\"error\":{}", "\\", "語\n", "}],", "😀"};
    json_t *value;
    switch (random_below(random, depth ? 7 : 5)) {
    case 0:
        return json_null();
    case 1:
        return json_boolean(random_below(random, 2));
    case 2:
        return json_integer((json_int_t)random_below(random, 2000) - 1000);
    case 3:
        return json_real(random_normal(random) * 1e-7);
    case 4:
        return json_string(PICK(random, texts));
    case 5:
        value = json_array();
        for (uint32_t left = random_below(random, 4); left; left--)
            json_array_append_new(value, random_value(random, depth - 1));
        return value;
    default:
        value = json_object();
        for (uint32_t left = random_below(random, 4); left; left--)
            json_object_set_new(value, PICK(random, keys), random_value(random, depth - 1));
        return value;
    }
}

static json_t *maybe(struct random *random, json_t *value) {
    uint32_t choice = random_below(random, 3);
    if (!choice)
        return value;
    json_decref(value);
    return choice == 1 ? NULL : json_null();
}

static json_t *random_event(struct random *random) {
    static const char *const finishes[] = {"length", "stop", "abort", "tool_calls", ""};
    json_t *delta =
        json_pack("{s:o*,s:o*,s:o}", "content", maybe(random, random_value(random, 0)), "reasoning",
                  maybe(random, random_value(random, 0)), "extra", random_value(random, 3));
    json_t *choice = json_pack("{s:o,s:o*,s:o*}", "logprobs", random_value(random, 3), "delta",
                               maybe(random, delta), "finish_reason",
                               maybe(random, json_string(PICK(random, finishes))));
    json_t *usage = json_pack("{s:i,s:o}", "completion_tokens", (int)random_below(random, 1 << 30),
                              "extra", random_value(random, 2));
    return json_pack("{s:o,s:[o],s:o*,s:o*}", "id", random_value(random, 3), "choices", choice,
                     "usage", maybe(random, usage), "error", maybe(random, json_object()));
}

static char *random_spelling(struct random *random, const json_t *event) {
    static const size_t styles[] = {JSON_COMPACT, 0, JSON_INDENT(2) | JSON_SORT_KEYS,
                                    JSON_ENSURE_ASCII | JSON_ESCAPE_SLASH};
    return json_dumps(event, PICK(random, styles));
}

TEST(it_reads_what_jansson_reads) {
    struct random random = {1};
    for (int i = 0; i < 20000; i++) {
        json_t *json = random_event(&random);
        char *text = random_spelling(&random, json);
        struct event event;
        assert_true(openai_decode(span_of(text), &event));
        const json_t *choice = json_array_get(json_object_get(json, "choices"), 0);
        const json_t *delta = json_object_get(choice, "delta");
        const json_t *count = json_object_get(json_object_get(json, "usage"), "completion_tokens");
        assert_int_equal(event.choices->delta.answer.pieces > 0,
                         json_string_length(json_object_get(delta, "content")) > 0);
        assert_int_equal(event.choices->delta.reasoning.pieces > 0,
                         json_string_length(json_object_get(delta, "reasoning")) > 0);
        assert_int_equal(event.choices->finish != FINISH_NONE,
                         json_string_length(json_object_get(choice, "finish_reason")) > 0);
        assert_int_equal(event.is_error, json_is_object(json_object_get(json, "error")));
        assert_true(event.usage.output_tokens ==
                    (count ? json_integer_value(count) : UNKNOWN_COUNT));
        free(text);
        json_decref(json);
    }
}

/* The scanner lets pass what cannot change its reading: the bytes of a string, and a huge number.
 */
static bool is_tolerated(const json_error_t *fault) {
    enum json_error_code code = json_error_code(fault);
    return code == json_error_invalid_utf8 || code == json_error_numeric_overflow ||
           code == json_error_null_byte_in_key || strstr(fault->text, "Unicode") ||
           strstr(fault->text, "unexpected newline");
}

TEST(it_refuses_what_jansson_refuses) {
    static const char damage[] = "{}[]\",:\\ 0-.eutn";
    struct random random = {2};
    int refused = 0;
    for (int i = 0; i < 40000; i++) {
        json_t *json = random_event(&random);
        char *text = random_spelling(&random, json);
        uint32_t len = (uint32_t)strlen(text);
        if (i % 4)
            text[random_below(&random, len)] = damage[random_below(&random, sizeof damage - 1)];
        else
            len = 1 + random_below(&random, len);
        text = resize(text, len, 1); /* so that reading past the end is caught */
        json_error_t fault;
        json_t *reread = json_loadb(text, len, JSON_ALLOW_NUL, &fault);
        bool scanned = openai_decode((struct span){text, len}, &(struct event){0});
        if (reread || !is_tolerated(&fault))
            assert_int_equal(scanned, json_is_object(reread));
        refused += !scanned;
        free(text);
        json_decref(reread);
        json_decref(json);
    }
    assert_in_range(refused, 10000, 39000);
}

static struct event scan(const char *text) {
    struct event event;
    assert_true(openai_decode(span_of(text), &event));
    return event;
}

static bool has_answer(const char *text) {
    struct event event = scan(text);
    return event.choice_count && event.choices->delta.answer.pieces;
}

TEST(it_knows_the_shapes_of_output) {
    assert_true(has_answer("{\"choices\":[{\"t\\u0065xt\":\"a\",\"logprobs\":[-Infinity,NaN]}]}"));
    assert_true(has_answer("{\"choices\":[{\"text\":\"\xff\"}]}"));
    assert_true(has_answer(
        "{\"choices\":[{\"delta\":{\"tool_calls\":[{\"function\":{\"name\":\"f\"}}]}}]}"));
    assert_false(
        has_answer("{\"choices\":[{\"delta\":{\"role\":\"assistant\",\"tool_calls\":[]}}]}"));
    assert_false(has_answer(
        "{\"choices\":[{\"delta\":{\"content\":[{\"type\":\"text\",\"text\":\"\"}]}}]}"));
    assert_false(has_answer("{\"generated_text\":\"all of it again\",\"choices\":[]}"));
    assert_true(scan("{\"object\":\"error\",\"message\":\"no\"}").is_error);
    assert_true(scan("{\"error\":\"no\"}").is_error);
    assert_int_equal(scan("{\"usage\":{\"prompt_tokens\":1.2e1}}").usage.input_tokens, 12);
    assert_int_equal(scan("{\"timings\":{\"cache_n\":7}}").usage.cached_tokens, 7);
    assert_true(scan("{\"timings\":{\"cache_n\":-NaN}}").usage.cached_tokens == UNKNOWN_COUNT);
}

TEST(deep_nesting_is_refused_without_recursing_into_it) {
    struct buf text = {0};
    buf_add_text(&text, "{\"error\":");
    for (int i = 0; i < 1000000; i++)
        buf_add_text(&text, "[");
    assert_false(openai_decode(buf_span(&text), &(struct event){0}));
    buf_fini(&text);
}

RUN_TESTS(CASE(it_reads_what_jansson_reads), CASE(it_refuses_what_jansson_refuses),
          CASE(it_knows_the_shapes_of_output),
          CASE(deep_nesting_is_refused_without_recursing_into_it))
