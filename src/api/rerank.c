/* Rerank, as vLLM, SGLang and llama.cpp serve it: a query and several documents in, and one whole
 * reply with a score for each. */
#include "api/openai.h"
#include "base/clock.h"

/* The server joins the query to each document, so calibration counts it like a chat template. */
#define QUERY "Which of these passages best explains how the system works and what it is used for?"

static void prepare(struct api_template *template, const struct api_paths *paths) {
    (void)paths;
    template->choices.fields = 0;
    template->fixed_fields = json_pack("{s:s*,s:s,s:b}", "model", template->choices.model, "query",
                                       QUERY, "return_documents", false);
}

static void add_prompt_tokens(struct json_scan *scan, struct event *event) {
    int32_t tokens = event_count_among(json_scan_raw(scan), "prompt_tokens");
    if (tokens != UNKNOWN_COUNT)
        event->usage.input_tokens =
            (int32_t)min_i64(max_i64(event->usage.input_tokens, 0) + tokens, INT32_MAX);
}

static void read_scores(struct json_scan *scan, struct event *event) {
    struct span key;
    for (bool entered = json_scan_enter(scan, '['); entered && json_scan_element(scan);) {
        bool has_score = false;
        for (bool is_object = json_scan_enter(scan, '{');
             is_object && json_scan_member(scan, &key);) {
            if (span_is(key, "relevance_score") || span_is(key, "score"))
                has_score |= json_scan_number(scan, &(double){0});
            else if (span_is(key, "meta_info"))
                add_prompt_tokens(scan, event);
            else
                json_scan_skip(scan);
        }
        event->scores += has_score;
    }
    event->has_result = event->scores > 0;
}

static void read_member(struct json_scan *scan, struct span key, struct event *event) {
    if (span_is(key, "results") || span_is(key, "data")) {
        read_scores(scan, event);
    } else if (span_is(key, "usage")) {
        event->usage.input_tokens =
            event_count_among(json_scan_raw(scan), "prompt_tokens total_tokens");
    } else {
        openai_read_status(scan, key, event);
    }
}

/* SGLang's reply is a bare list, with a count of tokens in each result. */
static bool decode(struct span json, struct event *event) {
    struct json_scan scan = json_scan_of(json);
    if (json_scan_peek(&scan) != '[')
        return event_read(json, event, read_member);
    event_clear(event);
    read_scores(&scan, event);
    return json_scan_finished(&scan);
}

const struct api api_rerank = {
    .name = "rerank",
    .route = "/rerank",
    .traits = TAKES_INPUTS | SCORES_INPUTS,
    .prompt_field = "documents",
    .prepare = prepare,
    .encode = encode_as_texts,
    .decode = decode,
};
