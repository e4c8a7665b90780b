#include "sim/generation.h"

#include <math.h>

#include "base/json_scan.h"

/* Of the escapes, only those of white space change where words end. */
static void add_text(struct span text, struct buf *words) {
    size_t from = words->len;
    buf_add(words, text);
    buf_add_text(words, " ");
    char *end = words->at + words->len;
    for (char *at = words->at + from; (at = memchr(at, '\\', (size_t)(end - at))); at += 2)
        if (at[1] == 'n' || at[1] == 'r' || at[1] == 't')
            at[0] = at[1] = ' ';
}

/* Strings, token ids, messages, content parts, tools and their calls all become words. */
static void add_words(struct json_scan *scan, struct buf *words) {
    struct span text;
    double id;
    switch (json_scan_peek(scan)) {
    case '"':
        if (json_scan_string(scan, &text))
            add_text(text, words);
        break;
    case '[':
        for (json_scan_enter(scan, '['); json_scan_element(scan);)
            add_words(scan, words);
        break;
    case '{':
        for (json_scan_enter(scan, '{'); json_scan_member(scan, &text);)
            if (span_is_among(text, "text content tool_calls function name arguments description"))
                add_words(scan, words);
            else
                json_scan_skip(scan);
        break;
    default:
        if (json_scan_number(scan, &id))
            buf_printf(words, "%.0f ", id);
    }
}

static bool read_flag(struct json_scan *scan) { return span_is(json_scan_raw(scan), "true"); }

static void read_stream_options(struct json_scan *scan, struct generation *generation) {
    struct span key;
    for (bool is_object = json_scan_enter(scan, '{'); is_object && json_scan_member(scan, &key);)
        if (span_is(key, "include_usage"))
            generation->usage = read_flag(scan);
        else if (span_is(key, "continuous_usage_stats"))
            generation->running_usage = read_flag(scan);
        else
            json_scan_skip(scan);
    generation->running_usage &= generation->usage;
}

struct generation generation_read(struct span body, bool chat) {
    struct generation generation = {.output_tokens = NAN};
    struct buf messages = {0};
    struct json_scan scan = json_scan_of(body);
    struct span key;
    for (bool is_object = json_scan_enter(&scan, '{'); is_object && json_scan_member(&scan, &key);)
        if (span_is(key, chat ? "messages" : "prompt"))
            add_words(&scan, &messages);
        else if (span_is(key, "tools"))
            add_words(&scan, &generation.prompt);
        else if (span_is(key, "max_completion_tokens") ||
                 (span_is(key, "max_tokens") && isnan(generation.output_tokens)))
            json_scan_number(&scan, &generation.output_tokens);
        else if (span_is(key, "stream"))
            generation.stream = read_flag(&scan);
        else if (span_is(key, "stream_options"))
            read_stream_options(&scan, &generation);
        else
            json_scan_skip(&scan);
    /* Chat templates put the tools first. */
    buf_add(&generation.prompt, buf_span(&messages));
    if (!json_scan_finished(&scan) || !messages.len)
        generation.prompt.len = 0;
    buf_fini(&messages);
    return generation;
}
