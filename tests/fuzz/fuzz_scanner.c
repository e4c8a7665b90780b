/* The scanner against Jansson: what Jansson accepts, it accepts, and reads the same. */
#include <jansson.h>

#include "api/openai.h"
#include "base/json_scan.h"

#include "fuzz.h"

enum { MOST_NUMBER_BYTES = 63 };

static json_t *load(struct span text) {
    return json_loadb(
        text.at, text.len,
        JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
}

static int depth_of(json_t *value) {
    int deepest = 0, depth;
    const char *key;
    size_t index;
    json_t *inner;
    json_object_foreach (value, key, inner)
        deepest = (depth = depth_of(inner)) > deepest ? depth : deepest;
    json_array_foreach (value, index, inner)
        deepest = (depth = depth_of(inner)) > deepest ? depth : deepest;
    return deepest + (json_is_object(value) || json_is_array(value));
}

static bool is_short_and_plain(const char *key) {
    return strlen(key) <= sizeof((struct json_scan *)0)->key &&
           !key[strspn(key, "abcdefghijklmnopqrstuvwxyz_")];
}

static void require_string(struct json_scan *scan, const json_t *expected) {
    struct span text;
    REQUIRE(json_scan_string(scan, &text));
    json_t *found = load((struct span){text.at - 1, text.len + 2});
    REQUIRE(json_equal(found, expected));
    json_decref(found);
}

static void require_value(struct json_scan *scan, json_t *expected) {
    struct json_scan ahead = *scan;
    struct span key;
    const char *name;
    size_t index;
    json_t *inner;
    double number;
    if (json_is_object(expected)) {
        REQUIRE(json_scan_enter(scan, '{'));
        json_object_foreach (expected, name, inner) {
            REQUIRE(json_scan_member(scan, &key));
            REQUIRE(span_is(key, name) || !is_short_and_plain(name));
            require_value(scan, inner);
        }
        REQUIRE(!json_scan_member(scan, &key));
    } else if (json_is_array(expected)) {
        REQUIRE(json_scan_enter(scan, '['));
        json_array_foreach (expected, index, inner) {
            REQUIRE(json_scan_element(scan));
            require_value(scan, inner);
        }
        REQUIRE(!json_scan_element(scan));
    } else if (json_is_string(expected)) {
        require_string(scan, expected);
    } else if (json_scan_number(scan, &number)) {
        REQUIRE(json_is_number(expected) && number == json_number_value(expected));
    } else {
        REQUIRE(!json_is_number(expected) || json_scan_raw(&ahead).len > MOST_NUMBER_BYTES);
    }
}

/* A count that is out of range, or too long to read, is left unknown. */
static void require_event(const struct event *event, const json_t *root) {
    const json_t *usage = json_object_get(root, "usage"),
                 *count = json_object_get(usage, "completion_tokens");
    bool is_plain_count = json_object_size(usage) == 1 && !json_object_get(root, "choices") &&
                          !json_object_get(root, "x_groq");
    REQUIRE(
        !is_plain_count || event->usage.output_tokens == UNKNOWN_COUNT ||
        (json_is_number(count) && event->usage.output_tokens == (int64_t)json_number_value(count)));
    REQUIRE(event->is_error || !json_is_object(json_object_get(root, "error")));
    bool has_answer = false, has_reasoning = false;
    for (size_t i = 0; i < event->choice_count; i++) {
        has_answer |= event->choices[i].delta.answer.pieces > 0;
        has_reasoning |= event->choices[i].delta.reasoning.pieces > 0;
    }
    if (event->choice_count == MAX_CHOICES)
        return;
    REQUIRE(has_answer || !json_string_length(json_object_get(root, "text_output")));
    size_t index;
    json_t *choice;
    json_array_foreach (json_object_get(root, "choices"), index, choice) {
        const json_t *delta = json_object_get(choice, "delta");
        REQUIRE(has_answer || !json_string_length(json_object_get(choice, "text")));
        REQUIRE(has_answer || !json_string_length(json_object_get(delta, "content")));
        REQUIRE(has_reasoning || !json_string_length(json_object_get(delta, "reasoning")));
    }
}

void fuzz_one(struct span input) {
    struct json_scan skipper = json_scan_of(input), walker = skipper;
    json_scan_skip(&skipper);
    bool is_json = json_scan_finished(&skipper);
    struct event event;
    bool is_event = openai_decode(input, &event);
    REQUIRE(is_event == (is_json && json_scan_peek(&walker) == '{'));
    /* Jansson passes over a NUL after a number or a word, which JSON does not allow. */
    json_t *root = memchr(input.at, 0, input.len) ? NULL : load(input);
    if (root && depth_of(root) <= JSON_SCAN_MAX_DEPTH) {
        require_value(&walker, root);
        REQUIRE(is_json && json_scan_finished(&walker));
        if (is_event)
            require_event(&event, root);
    }
    json_decref(root);
}
