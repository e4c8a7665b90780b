#include "sim/generation.h"

#include <math.h>

#include "sim/media.h"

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
            if (span_is_among(text,
                              "text content tool_calls function name arguments description output"))
                add_words(scan, words);
            else if (!sim_media_add_member(text, scan, words))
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

/* Each input of a request for scores is read with the query before it. */
static void add_inputs(struct json_scan *scan, struct span query, struct generation *generation,
                       struct buf *words) {
    bool is_list = json_scan_peek(scan) == '[' && json_scan_enter(scan, '[');
    for (generation->inputs = 0; is_list ? json_scan_element(scan) : !generation->inputs;
         generation->inputs++) {
        if (query.len)
            add_text(query, words);
        add_words(scan, words);
    }
}

static bool asks_for_json(struct span format) {
    return span_starts(json_text_among(format, "type"), "json_");
}

struct generation generation_read(struct span body, const char *prompt_key) {
    struct generation generation = {.output_tokens = NAN};
    struct buf system = {0}, messages = {0};
    struct json_scan scan = json_scan_of(body);
    struct span key;
    for (bool is_object = json_scan_enter(&scan, '{'); is_object && json_scan_member(&scan, &key);)
        if (span_is(key, prompt_key))
            add_inputs(&scan,
                       span_is(key, "documents") ? json_text_among(body, "query") : span_of(""),
                       &generation, &messages);
        else if (span_is(key, "system") || span_is(key, "instructions"))
            add_words(&scan, &system);
        else if (span_is(key, "response_format"))
            generation.has_schema = asks_for_json(json_scan_raw(&scan));
        else if (span_is(key, "text") || span_is(key, "output_config"))
            generation.has_schema =
                asks_for_json(json_member_among(json_scan_raw(&scan), "format"));
        else if (span_is(key, "tools"))
            add_words(&scan, &generation.prompt);
        else if (span_is(key, "max_completion_tokens") || span_is(key, "max_output_tokens") ||
                 (span_is(key, "max_tokens") && isnan(generation.output_tokens)))
            json_scan_number(&scan, &generation.output_tokens);
        else if (span_is(key, "stream"))
            generation.stream = read_flag(&scan);
        else if (span_is(key, "stream_options"))
            read_stream_options(&scan, &generation);
        else
            json_scan_skip(&scan);
    /* Chat templates put the tools first. */
    buf_add(&generation.prompt, buf_span(&system));
    buf_add(&generation.prompt, buf_span(&messages));
    if (!json_scan_finished(&scan) || !messages.len)
        generation.prompt.len = 0;
    buf_fini(&system);
    buf_fini(&messages);
    return generation;
}

/* Takes what comes before `mark` off `rest`, and the mark too. False if there is no such mark. */
static bool take_until(struct span *rest, struct span mark, struct span *taken) {
    const char *found = memmem(rest->at, rest->len, mark.at, mark.len);
    if (!found)
        return false;
    *taken = (struct span){rest->at, (size_t)(found - rest->at)};
    *rest = span_after(*rest, taken->len + mark.len);
    return true;
}

static void read_form_field(struct span name, struct span value, struct generation *generation) {
    struct json_scan scan = json_scan_of(value);
    if (span_is(name, "file"))
        sim_media_add_audio(value, &generation->prompt);
    else if (span_is(name, "max_completion_tokens") || span_is(name, "max_tokens"))
        json_scan_number(&scan, &generation->output_tokens);
    else if (span_is(name, "stream"))
        generation->stream = span_is_like(value, "true");
}

struct generation generation_read_form(struct span body) {
    struct generation generation = {.output_tokens = NAN, .inputs = 1};
    struct span boundary, value, name;
    if (!take_until(&body, span_of("\r\n"), &boundary) || !boundary.len)
        return generation;
    while (take_until(&body, boundary, &value))
        if (take_until(&value, span_of("; name=\""), &name) &&
            take_until(&value, span_of("\""), &name) &&
            take_until(&value, span_of("\r\n\r\n"), &(struct span){0}) && value.len >= 2)
            read_form_field(name, (struct span){value.at, value.len - 2}, &generation);
    return generation;
}
