/* OpenAI's embeddings: several texts in, and one whole reply with a vector for each. */
#include "api/openai.h"
#include "base/memory.h"

static void prepare(struct api_template *template, const struct api_paths *paths) {
    (void)paths;
    template->choices.fields = 0;
    template->fixed_fields = json_pack("{s:s*}", "model", template->choices.model);
}

static void read_member(struct json_scan *scan, struct span key, struct event *event) {
    if (!span_is(key, "data")) {
        openai_read_member(scan, key, event);
        return;
    }
    for (bool entered = json_scan_enter(scan, '['); entered && json_scan_element(scan);)
        for (bool is_object = json_scan_enter(scan, '{');
             is_object && json_scan_member(scan, &key);)
            event->has_result |=
                json_scan_raw(scan).len > strlen("null") && span_is(key, "embedding");
}

static bool decode(struct span json, struct event *event) {
    return event_read(json, event, read_member);
}

const struct api api_embeddings = {
    .name = "embeddings",
    .route = "/embeddings",
    .traits = TAKES_INPUTS | TAKES_ROW_FIELDS,
    .prompt_field = "input",
    .prepare = prepare,
    .encode = encode_as_texts,
    .decode = decode,
};
