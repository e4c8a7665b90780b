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

struct result {
    int32_t index, tokens;
    bool has_score;
};

static struct result read_result(struct json_scan *scan) {
    struct result result = {UNKNOWN_COUNT, UNKNOWN_COUNT, false};
    struct span key;
    for (bool entered = json_scan_enter(scan, '{'); entered && json_scan_member(scan, &key);) {
        if (span_is(key, "relevance_score") || span_is(key, "score"))
            result.has_score |= json_scan_number(scan, &(double){0});
        else if (span_is(key, "index"))
            event_read_count(scan, &result.index);
        else if (span_is(key, "meta_info"))
            result.tokens = event_count_among(json_scan_raw(scan), "prompt_tokens");
        else
            json_scan_skip(scan);
    }
    return result;
}

/* A document counts once, and the results' tokens only if each result has them. */
static void read_scores(struct json_scan *scan, struct event *event) {
    uint8_t scored[(UINT16_MAX + 1) / 8] = {0};
    int64_t tokens = 0;
    bool counts_each = true;
    for (bool entered = json_scan_enter(scan, '['); entered && json_scan_element(scan);) {
        struct result result = read_result(scan);
        if (result.has_score && result.index >= 0 && result.index <= UINT16_MAX) {
            uint8_t bit = (uint8_t)(1U << result.index % 8);
            result.has_score = !(scored[result.index / 8] & bit);
            scored[result.index / 8] |= bit;
        }
        event->scores += result.has_score;
        tokens += result.tokens;
        counts_each &= result.tokens > 0;
    }
    event->has_result = event->scores > 0;
    if (counts_each && tokens && event->usage.input_tokens == UNKNOWN_COUNT)
        event->usage.input_tokens = (int32_t)min_i64(tokens, INT32_MAX);
}

/* Gateways give a zero for the count that their back end lacks. */
static void read_usage(struct span usage, struct event *event) {
    int32_t tokens = event_count_among(usage, "prompt_tokens");
    tokens = tokens > 0 ? tokens : event_count_among(usage, "total_tokens");
    if (tokens > 0)
        event->usage.input_tokens = tokens;
}

static void read_member(struct json_scan *scan, struct span key, struct event *event) {
    if (span_is(key, "results") || span_is(key, "data")) {
        read_scores(scan, event);
    } else if (span_is(key, "usage")) {
        read_usage(json_scan_raw(scan), event);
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
