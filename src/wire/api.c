#include "wire/api.h"

#include "base/memory.h"
#include "engines/engines.h"

const struct api apis[API_COUNT] = {
    {"completions", "/completions", "\"prompt\":\"", "\""},
    {"chat", "/chat/completions", "\"messages\":[{\"role\":\"user\",\"content\":\"", "\"}]"},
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

void api_paths_init(struct api_paths *paths, const char *url_path) {
    struct span path = span_of(url_path);
    paths->named = NULL;
    for (size_t i = API_COUNT; i-- && !paths->named;) /* the longer route first */
        if (cut_suffix(&path, apis[i].route))
            paths->named = &apis[i];
    bool versioned = cut_suffix(&path, "/v1") || !paths->named;
    paths->root = span_copy(path);
    paths->base = format_text("%s%s", paths->root, versioned ? "/v1" : "");
}

void api_paths_fini(struct api_paths *paths) {
    free(paths->root);
    free(paths->base);
    *paths = (struct api_paths){0};
}

const char *api_reserved_field(const json_t *extra_body) {
    static const char *const reserved[] = {"prompt", "messages",   "model",
                                           "stream", "max_tokens", "max_completion_tokens"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (json_object_get(extra_body, reserved[i]))
            return reserved[i];
    return NULL;
}

static json_t *fixed_fields(const struct api_choices *choices) {
    json_t *fields = json_pack("{s:s*,s:b}", "model", choices->model, "stream", choices->stream);
    if (choices->stream && choices->fields & FIELD_INCLUDE_USAGE) {
        json_t *running = choices->fields & FIELD_CONTINUOUS_USAGE ? json_true() : NULL;
        json_object_set_new(
            fields, "stream_options",
            json_pack("{s:b,s:o*}", "include_usage", true, "continuous_usage_stats", running));
    }
    if (choices->fields & FIELD_IGNORE_EOS)
        json_object_set_new(fields, "ignore_eos", json_true());
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)choices->extra_body, key, value) {
        if (json_is_null(value))
            json_object_del(fields, key);
        else
            json_object_set(fields, key, value);
    }
    return fields;
}

void api_template_init(struct api_template *template, const struct api_paths *paths,
                       const struct api_choices *choices) {
    *template = (struct api_template){.choices = *choices,
                                      .path = format_text("%s%s", paths->base, choices->api->route),
                                      .fixed_fields = fixed_fields(choices)};
    char *object = must(json_dumps(template->fixed_fields, JSON_COMPACT | JSON_EMBED));
    buf_printf(&template->before_prompt, "{%s,%s", object, choices->api->before_prompt);
    buf_printf(&template->before_length, "%s,\"%s\":", choices->api->after_prompt,
               choices->length_field);
    free(object);
}

void api_template_fini(struct api_template *template) {
    free(template->path);
    json_decref(template->fixed_fields);
    buf_fini(&template->before_prompt);
    buf_fini(&template->before_length);
    *template = (struct api_template){0};
}

void api_begin_body(const struct api_template *template, struct buf *body) {
    body->len = 0;
    buf_add(body, buf_span(&template->before_prompt));
}

void api_end_body(const struct api_template *template, int32_t output_tokens, struct buf *body) {
    buf_add(body, buf_span(&template->before_length));
    buf_printf(body, "%d}", output_tokens);
}
