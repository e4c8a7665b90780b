#include "engines/request_fields.h"

#include <ctype.h>

#include "base/json_scan.h"
#include "base/memory.h"

static const struct request_field fields[] = {
    {"model", "\"", NAMES_MODEL},
    {"ignore_eos", "t", SETS_IGNORE_EOS},
    {"n", "0", ASKS_FOR_SEVERAL},
    {"n_cmpl", "0", ASKS_FOR_SEVERAL},

    {"response_format", "{", HAS_GRAMMAR},
    {"json_schema", "{\"", HAS_GRAMMAR},
    {"grammar", "{\"", HAS_GRAMMAR},
    {"regex", "\"", HAS_GRAMMAR},
    {"ebnf", "\"", HAS_GRAMMAR},
    {"structural_tag", "{\"", HAS_GRAMMAR},
    {"structured_outputs", "{", HAS_GRAMMAR},
    {"guided_json", "{\"", HAS_GRAMMAR},
    {"guided_regex", "\"", HAS_GRAMMAR},
    {"guided_choice", "[", HAS_GRAMMAR},
    {"guided_grammar", "\"", HAS_GRAMMAR},
    {"guided_decoding", "{", HAS_GRAMMAR},
    {"tool_choice", "{\"", HAS_GRAMMAR},
    {"function_call", "{\"", HAS_GRAMMAR},
    {"tools", "[", HAS_TOOLS},
    {"functions", "[", HAS_TOOLS},

    {"temperature", "0", 0},
    {"top_p", "0", 0},
    {"top_k", "0", 0},
    {"min_p", "0", 0},
    {"typical_p", "0", 0},
    {"seed", "0", 0},
    {"best_of", "0", 0},
    {"use_beam_search", "t", 0},
    {"length_penalty", "0", 0},
    {"presence_penalty", "0", 0},
    {"frequency_penalty", "0", 0},
    {"repetition_penalty", "0", 0},
    {"repeat_penalty", "0", 0},
    {"logit_bias", "{", 0},
    {"allowed_token_ids", "[", 0},
    {"bad_words", "[", 0},
    {"stop", "[\"", 0},
    {"stop_token_ids", "[", 0},
    {"min_tokens", "0", 0},
    {"logprobs", "t0", 0},
    {"top_logprobs", "0", 0},
    {"prompt_logprobs", "0", 0},
    {"echo", "t", 0},
    {"suffix", "\"", 0},
    {"prediction", "{", 0},
    {"parallel_tool_calls", "t", 0},
    {"reasoning_effort", "\"", 0},
    {"reasoning", "{", 0},
    {"thinking", "{", 0},
    {"enable_thinking", "t", 0},
    {"verbosity", "\"", 0},
    {"chat_template_kwargs", "{", 0},
    {"add_generation_prompt", "t", 0},
    {"continue_final_message", "t", 0},
    {"skip_special_tokens", "t", 0},
    {"truncate_prompt_tokens", "0", 0},
    {"priority", "0", 0},
    {"service_tier", "\"", 0},
    {"prompt_cache_key", "\"", 0},
    {"cache_salt", "\"", 0},
    {"cache_prompt", "t", 0},
    {"lora_path", "\"", 0},
    {"lora", "[", 0},
    {"dimensions", "0", 0},
    {"encoding_format", "\"", 0},
};

static bool is_filler(char byte) { return byte == '_' || byte == '-' || byte == ' '; }

static bool reads_as(struct span text, const char *name) {
    for (size_t i = 0; i < text.len; i++) {
        name += *name == '_' && !is_filler(text.at[i]);
        if (is_filler(text.at[i]))
            continue;
        if (!*name || tolower((unsigned char)text.at[i]) != *name++)
            return false;
    }
    return !*name;
}

const struct request_field *request_field_named(struct span name) {
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (reads_as(name, fields[i].name))
            return &fields[i];
    return NULL;
}

bool request_field_takes(const struct request_field *field, struct span value) {
    if (!value.len)
        return false;
    char first = value.at[0];
    if (first == '-' || isdigit((unsigned char)first))
        first = '0';
    return strchr(field->kinds, first == 'f' ? 't' : first);
}

/* Such as {"type": "text"}, "auto" or an empty list. */
static bool asks_for_nothing(struct span value) {
    struct json_scan scan = json_scan_of(value);
    struct span text;
    double count;
    switch (json_scan_peek(&scan)) {
    case '[':
        return json_scan_enter(&scan, '[') && !json_scan_element(&scan);
    case '{':
        for (json_scan_enter(&scan, '{'); json_scan_member(&scan, &text);) {
            bool is_type = span_is(text, "type");
            if (json_scan_string(&scan, &text) && is_type)
                return span_is(text, "text");
        }
        return false;
    case '"':
        return json_scan_string(&scan, &text) &&
               (!text.len || span_is(text, "auto") || span_is(text, "none"));
    default:
        return !json_scan_number(&scan, &count) || count <= 1;
    }
}

/* Such as Dynamo's nvext, SGLang's sampling_params, or the text of a Responses request. */
static unsigned traits_within(struct span object) {
    struct json_scan scan = json_scan_of(object);
    struct span key;
    unsigned traits = 0;
    for (bool entered = json_scan_enter(&scan, '{'); entered && json_scan_member(&scan, &key);) {
        const struct request_field *field = request_field_named(key);
        bool is_format = span_is(key, "format") && json_scan_peek(&scan) == '{';
        traits |= request_field_traits(is_format ? request_field_named(span_of("response_format"))
                                                 : field,
                                       json_scan_raw(&scan));
    }
    return traits & HAS_GRAMMAR;
}

unsigned request_field_traits(const struct request_field *field, struct span value) {
    if (!field)
        return span_starts(value, "{") ? traits_within(value) : 0;
    bool counts_always = field->trait & (NAMES_MODEL | SETS_IGNORE_EOS);
    return counts_always || !asks_for_nothing(value) ? field->trait : 0;
}
