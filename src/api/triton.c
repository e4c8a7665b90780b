/* Triton's own generate API. */
#include "api/openai.h"
#include "base/json.h"

/* Without "stream", generate_stream sends one event at the end. Without "exclude_input_in_output",
 * a whole reply starts with the prompt. */
static void prepare(struct api_template *template, const struct api_paths *paths) {
    const struct api_choices *choices = &template->choices;
    json_t *fields =
        json_pack("{s:b,s:b}", "stream", choices->stream, "exclude_input_in_output", true);
    if (choices->fields & FIELD_INCLUDE_USAGE)
        json_object_update_new(fields, json_pack("{s:b,s:b,s:b}", "return_finish_reason", true,
                                                 "return_num_input_tokens", true,
                                                 "return_num_output_tokens", true));
    template->fixed_fields = fields;
    template->path = format_text("%s%s%s/generate%s", paths->root, choices->api->route,
                                 choices->model, choices->stream ? "_stream" : "");
    if (strcmp(choices->length_field, "sampling_parameters") != 0)
        return;
    /* The vLLM back end reads its fields from JSON inside a string, and then from nowhere else. */
    template->nested_fields = json_object();
    template_add_user_fields(template->nested_fields, choices);
    char *members = must(json_dumps(template->nested_fields, JSON_COMPACT | JSON_EMBED));
    json_t *opening = json_sprintf("{%s%s\"max_tokens\":", members, *members ? "," : "");
    buf_add_text(&template->before_length, "\"sampling_parameters\":");
    json_add_text(&template->before_length, opening, JSON_ENCODE_ANY);
    template->before_length.len--; /* the string goes on */
    template->after_length = "}\"";
    free(members);
}

/* A back end that gives finish reasons has the field beside each text. With any other, nothing but
 * the end of the body marks the end of the stream. */
void triton_read_member(struct json_scan *scan, struct span key, struct event *event) {
    if (span_is(key, "text_output")) {
        event->stream_end = STREAM_END_WITH_BODY;
        event_read_answer(scan, &event_only_choice(event)->delta);
    } else if (span_is(key, "finish_reason")) {
        event->has_finish_field = true;
        event_read_finish(scan, event_only_choice(event));
    } else if (span_is(key, "num_output_tokens")) {
        event_read_count(scan, &event->added_tokens);
    } else if (span_is(key, "num_input_tokens")) {
        event_read_count(scan, &event->usage.input_tokens);
    } else {
        json_scan_skip(scan);
    }
    if (event->stream_end == STREAM_END_WITH_BODY && event->has_finish_field)
        event->stream_end = STREAM_END_BY_FINISH_REASON;
}

const struct api api_triton = {
    .name = "triton",
    .title = "Triton's own API",
    .route = "/v2/models/",
    .traits = GENERATES | MODEL_IN_ROUTE | USAGE_ON_REQUEST,
    .prompt_field = "text_input",
    .length_fields = {"sampling_parameters", "max_tokens"},
    .prepare = prepare,
    .encode = encode_as_one_text,
    .decode = openai_decode,
};
