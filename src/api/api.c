#include "api/api.h"

#include <ctype.h>

#include "base/json.h"
#include "base/text.h"
#include "engines/engines.h"
#include "engines/request_fields.h"

static void shape_openai(struct api_template *template, const struct api_paths *paths);
static void shape_embeddings(struct api_template *template, const struct api_paths *paths);
static void shape_triton(struct api_template *template, const struct api_paths *paths);

const struct api apis[API_COUNT] = {
    {"completions",
     "/completions",
     "\"prompt\":\"",
     "\"",
     {"max_tokens", "max_completion_tokens"},
     shape_openai,
     .before_reply = "",
     .after_reply = "\\n"},
    {"chat",
     "/chat/completions",
     "\"messages\":[{\"role\":\"user\",\"content\":\"",
     "\"}]",
     {"max_tokens", "max_completion_tokens"},
     shape_openai,
     .before_reply = "\"},{\"role\":\"assistant\",\"content\":\"",
     .after_reply = "\"},{\"role\":\"user\",\"content\":\"",
     .before_system = "\"messages\":[{\"role\":\"system\",\"content\":\"",
     .after_system = "\"},{\"role\":\"user\",\"content\":\""},
    {"embeddings",
     "/embeddings",
     "\"input\":[\"",
     "\"]",
     {NULL},
     shape_embeddings,
     .between_inputs = "\",\""},
    {"triton",
     "/v2/models/",
     "\"text_input\":\"",
     "\"",
     {"sampling_parameters", "max_tokens"},
     shape_triton,
     .before_reply = "",
     .after_reply = "\\n"},
};

const struct api *api_named(const char *name) {
    for (size_t i = 0; name && i < API_COUNT; i++)
        if (!strcmp(apis[i].name, name))
            return &apis[i];
    return NULL;
}

static bool cut_suffix(struct span *path, const char *suffix) {
    size_t len = strlen(suffix);
    if (path->len < len || !span_is(span_after(*path, path->len - len), suffix))
        return false;
    path->len -= len;
    return true;
}

/* As in /v1beta/openai or /api/paas/v4. */
static bool has_version(struct span path) {
    for (struct span segment; span_split(&path, "/", &segment);)
        if (segment.len > 1 && segment.at[0] == 'v' && isdigit((unsigned char)segment.at[1]))
            return true;
    return false;
}

void api_paths_init(struct api_paths *paths, const char *url_path) {
    struct span path = span_of(url_path);
    const char *triton_route = strstr(url_path, apis[API_TRITON].route);
    *paths = (struct api_paths){0};
    if (triton_route) {
        const char *model = triton_route + strlen(apis[API_TRITON].route);
        paths->model = span_copy((struct span){model, strcspn(model, "/")});
        paths->named = &apis[API_TRITON];
        path.len = (size_t)(triton_route - url_path);
    }
    for (size_t i = API_TRITON; i-- && !paths->named;) /* the longer route first */
        if (cut_suffix(&path, apis[i].route))
            paths->named = &apis[i];
    bool ends_in_v1 = cut_suffix(&path, "/v1");
    paths->root = span_copy(path);
    paths->base = format_text("%s%s", paths->root, ends_in_v1 || !paths->named ? "/v1" : "");
    if (ends_in_v1 || paths->named)
        return;
    /* Providers give out base URLs of both kinds, and only the server can say which this is. */
    paths->other_base = span_copy(path);
    if (has_version(path))
        api_paths_swap_bases(paths);
}

bool api_paths_swap_bases(struct api_paths *paths) {
    char *other = paths->other_base;
    if (!other)
        return false;
    paths->other_base = paths->base;
    paths->base = other;
    return true;
}

void api_paths_fini(struct api_paths *paths) {
    free(paths->root);
    free(paths->base);
    free(paths->other_base);
    free(paths->model);
    *paths = (struct api_paths){0};
}

const char *api_reserved_field(const json_t *extra_body, bool streams) {
    static const char *const reserved[] = {"prompt",     "messages",
                                           "model",      "stream",
                                           "max_tokens", "max_completion_tokens",
                                           "text_input", "sampling_parameters",
                                           "input"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (json_object_get(extra_body, reserved[i]) &&
            (streams || strcmp(reserved[i], "stream") != 0 ||
             !json_is_null(json_object_get(extra_body, "stream"))))
            return reserved[i];
    return NULL;
}

static unsigned traits_of(const json_t *extra_body) {
    unsigned traits = 0;
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)extra_body, key, value) {
        char *text = must(json_dumps(value, JSON_ENCODE_ANY));
        traits |= json_is_null(value)
                      ? 0
                      : request_field_traits(request_field_named(span_of(key)), span_of(text));
        free(text);
    }
    return traits;
}

bool api_withholds_ignore_eos(const struct api_choices *choices, unsigned traits) {
    return traits & (SETS_IGNORE_EOS | HAS_GRAMMAR) ||
           (traits & HAS_TOOLS && !choices->ignores_eos_with_tools);
}

static void add_generation_fields(json_t *fields, const struct api_choices *choices) {
    if (choices->fields & FIELD_IGNORE_EOS &&
        !api_withholds_ignore_eos(choices, traits_of(choices->extra_body)))
        json_object_set_new(fields, "ignore_eos", json_true());
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)choices->extra_body, key, value) {
        if (json_is_null(value))
            json_object_del(fields, key);
        else
            json_object_set(fields, key, value);
    }
}

/* An object's members without its braces. The caller frees them. */
static char *members_of(const json_t *object) {
    return must(json_dumps(object, JSON_COMPACT | JSON_EMBED));
}

static void shape_openai(struct api_template *template, const struct api_paths *paths) {
    const struct api_choices *choices = &template->choices;
    json_t *fields = json_pack("{s:s*,s:b}", "model", choices->model, "stream", choices->stream);
    if (choices->stream && choices->fields & FIELD_INCLUDE_USAGE) {
        json_t *running = choices->fields & FIELD_CONTINUOUS_USAGE ? json_true() : NULL;
        json_object_set_new(
            fields, "stream_options",
            json_pack("{s:b,s:o*}", "include_usage", true, "continuous_usage_stats", running));
    }
    add_generation_fields(fields, choices);
    template->fixed_fields = fields;
    template->path = format_text("%s%s", paths->base, choices->api->route);
    buf_printf(&template->before_length, "\"%s\":", choices->length_field);
}

static void shape_embeddings(struct api_template *template, const struct api_paths *paths) {
    struct api_choices *choices = &template->choices;
    choices->fields = 0;
    template->fixed_fields = json_pack("{s:s*}", "model", choices->model);
    add_generation_fields(template->fixed_fields, choices);
    template->path = format_text("%s%s", paths->base, choices->api->route);
}

/* Without "stream", generate_stream sends one event at the end. Without "exclude_input_in_output",
 * a whole reply starts with the prompt. */
static void shape_triton(struct api_template *template, const struct api_paths *paths) {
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
    if (strcmp(choices->length_field, "sampling_parameters") != 0) {
        add_generation_fields(fields, choices);
        buf_printf(&template->before_length, "\"%s\":", choices->length_field);
        return;
    }
    /* The vLLM back end reads its fields from JSON inside a string, and then from nowhere else. */
    template->nested_fields = json_object();
    add_generation_fields(template->nested_fields, choices);
    char *members = members_of(template->nested_fields);
    json_t *opening = json_sprintf("{%s%s\"max_tokens\":", members, *members ? "," : "");
    buf_add_text(&template->before_length, "\"sampling_parameters\":");
    json_add_text(&template->before_length, opening, JSON_ENCODE_ANY);
    template->before_length.len--; /* the string goes on */
    template->after_length = "}\"";
    free(members);
}

enum { WITHOUT_MODEL = 1, WITHOUT_IGNORE_EOS = 2 };

void api_template_init(struct api_template *template, const struct api_paths *paths,
                       const struct api_choices *choices) {
    *template = (struct api_template){.choices = *choices, .after_length = ""};
    choices->api->shape(template, paths);
    template->choices.asks_for_several |= (traits_of(choices->extra_body) & ASKS_FOR_SEVERAL) != 0;
    for (unsigned without = 0; without < COUNT_OF(template->openings); without++) {
        json_t *fields = json_copy(template->fixed_fields);
        if (without & WITHOUT_MODEL)
            json_object_del(fields, "model");
        if (without & WITHOUT_IGNORE_EOS && !json_object_get(choices->extra_body, "ignore_eos"))
            json_object_del(fields, "ignore_eos");
        char *members = members_of(fields);
        buf_printf(&template->openings[without], "{%s%s", members, *members ? "," : "");
        free(members);
        json_decref(fields);
    }
}

void api_template_fini(struct api_template *template) {
    free(template->path);
    json_decref(template->fixed_fields);
    json_decref(template->nested_fields);
    for (size_t i = 0; i < COUNT_OF(template->openings); i++)
        buf_fini(&template->openings[i]);
    buf_fini(&template->before_length);
    *template = (struct api_template){0};
}

void api_begin_body(const struct api_template *template, const struct body_shape *shape,
                    struct buf *body) {
    const struct api *api = template->choices.api;
    unsigned without =
        (shape->traits & NAMES_MODEL ? WITHOUT_MODEL : 0) |
        (api_withholds_ignore_eos(&template->choices, shape->traits) ? WITHOUT_IGNORE_EOS : 0);
    body->len = 0;
    buf_add(body, buf_span(&template->openings[without]));
    if (shape->prompt != PROMPT_MEMBERS)
        buf_add_text(body, shape->prompt == PROMPT_TEXT ? api->before_prompt : api->before_system);
}

void api_end_body(const struct api_template *template, const struct body_shape *shape,
                  struct buf *body) {
    buf_add_text(body, shape->prompt == PROMPT_MEMBERS ? "" : template->choices.api->after_prompt);
    buf_add(body, shape->fields);
    if (shape->output_tokens > 0 && template->before_length.len) {
        buf_add_text(body, ",");
        buf_add(body, buf_span(&template->before_length));
        text_add_decimal(body, shape->output_tokens, 0);
        buf_add_text(body, template->after_length);
    }
    buf_add_text(body, "}");
}
