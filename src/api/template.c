#include "api/template.h"

#include "api/translation.h"
#include "base/json.h"
#include "base/text.h"
#include "engines/request_fields.h"

enum { WITHOUT_MODEL = 1, WITHOUT_IGNORE_EOS = 2 };

unsigned api_extra_body_traits(const json_t *extra_body) {
    unsigned traits = 0;
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)extra_body, key, value) {
        if (json_is_null(value))
            continue;
        char *text = must(json_dumps(value, JSON_ENCODE_ANY));
        traits |= request_field_traits(request_field_named(span_of(key)), span_of(text));
        free(text);
    }
    return traits;
}

bool api_withholds_ignore_eos(const struct api_choices *choices, unsigned traits) {
    return choices->schema || traits & (SETS_IGNORE_EOS | HAS_GRAMMAR) ||
           (traits & HAS_TOOLS && !choices->ignores_eos_with_tools);
}

void template_add_user_fields(json_t *fields, const struct api_choices *choices) {
    if (choices->fields & FIELD_IGNORE_EOS &&
        !api_withholds_ignore_eos(choices, api_extra_body_traits(choices->extra_body)))
        json_object_set_new(fields, "ignore_eos", json_true());
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)choices->extra_body, key, value) {
        if (json_is_null(value))
            json_object_del(fields, key);
        else
            json_object_set_new(fields, key, json_deep_copy(value));
    }
    if (choices->schema) {
        json_t *asked = choices->api->schema_fields(choices->schema);
        json_object_update_recursive(fields, asked);
        json_decref(asked);
    }
}

void api_template_init(struct api_template *template, const struct api_paths *paths,
                       const struct api_choices *choices) {
    *template = (struct api_template){.choices = *choices, .after_length = ""};
    choices->api->prepare(template, paths);
    if (!template->path)
        template->path = format_text("%s%s", paths->base, choices->api->route);
    if (!template->nested_fields)
        template_add_user_fields(template->fixed_fields, &template->choices);
    if (!template->before_length.len && api_has(choices->api, GENERATES))
        buf_printf(&template->before_length, "\"%s\":", choices->length_field);
    template->choices.asks_for_several |=
        (api_extra_body_traits(choices->extra_body) & ASKS_FOR_SEVERAL) != 0;
    for (unsigned without = 0; without < COUNT_OF(template->prefixes); without++) {
        json_t *fields = json_copy(template->fixed_fields);
        if (without & WITHOUT_MODEL)
            json_object_del(fields, "model");
        if (without & WITHOUT_IGNORE_EOS && !json_object_get(choices->extra_body, "ignore_eos"))
            json_object_del(fields, "ignore_eos");
        char *members = must(json_dumps(fields, JSON_COMPACT | JSON_EMBED));
        buf_printf(&template->prefixes[without], "{%s%s", members, *members ? "," : "");
        free(members);
        json_decref(fields);
    }
}

void api_template_fini(struct api_template *template) {
    free(template->path);
    json_decref(template->fixed_fields);
    json_decref(template->nested_fields);
    for (size_t i = 0; i < COUNT_OF(template->prefixes); i++)
        buf_fini(&template->prefixes[i]);
    buf_fini(&template->before_length);
    *template = (struct api_template){0};
}

bool api_templates_match(const struct api_template *one, const struct api_template *other) {
    return one->choices.api == other->choices.api &&
           json_equal(one->fixed_fields, other->fixed_fields);
}

json_t *api_template_to_json(const struct api_template *template) {
    if (!template->path)
        return json_null();
    const json_t *nested = template->nested_fields;
    return OBJECT_OF({"path", text_to_json(template->path)},
                     {"length_field", text_to_json(template->choices.length_field)},
                     {"fields", json_masked(template->fixed_fields, false)},
                     {"nested_fields", nested ? json_masked(nested, false) : json_null()});
}

bool api_template_sends_ignore_eos(const struct api_template *template) {
    return json_is_true(json_object_get(template->fixed_fields, "ignore_eos"));
}

bool api_template_withholds_ignore_eos(const struct api_template *template) {
    return !template->nested_fields && !json_object_get(template->fixed_fields, "ignore_eos") &&
           !json_object_get(template->choices.extra_body, "ignore_eos");
}

void body_begin(const struct api_template *template, const struct request *request,
                struct body *body) {
    unsigned without = request->traits & NAMES_MODEL ? WITHOUT_MODEL : 0;
    if (api_withholds_ignore_eos(&template->choices, request->traits))
        without |= WITHOUT_IGNORE_EOS;
    body_add(body, buf_span(&template->prefixes[without]));
}

void body_add_joined(const struct request *request, const char *after_user, struct body *body) {
    const char *after[] = {[SPEAKER_SYSTEM] = PARAGRAPH_BREAK,
                           [SPEAKER_USER] = after_user,
                           [SPEAKER_MODEL] = "\\n",
                           [SPEAKER_TOOL] = "\\n"};
    for (size_t i = 0; i < request->message_count; i++) {
        if (i)
            body_add_text(body, after[request->messages[i - 1].speaker]);
        body_add_message(body, request, &request->messages[i]);
    }
}

void body_end(const struct api_template *template, const struct request *request,
              struct body *body) {
    if (template->choices.api->shapes)
        translate_fields(template, request->fields, body);
    else
        body_add(body, request->fields);
    if (request->max_tokens > 0 && template->before_length.len) {
        body_add_text(body, ",");
        body_add(body, buf_span(&template->before_length));
        text_add_decimal(&body->text, request->max_tokens, 0);
        body_add_text(body, template->after_length);
    }
    body_add_text(body, "}");
}

void encode_as_one_text(const struct api_template *template, const struct request *request,
                        struct body *body) {
    body_begin(template, request, body);
    body_add_text(body, "\"");
    body_add_text(body, template->choices.api->prompt_field);
    body_add_text(body, "\":\"");
    body_add_joined(request, "", body);
    body_add_text(body, "\"");
    body_end(template, request, body);
}

void encode_as_texts(const struct api_template *template, const struct request *request,
                     struct body *body) {
    body_begin(template, request, body);
    buf_printf(&body->text, "\"%s\":[\"", template->choices.api->prompt_field);
    body_add_joined(request, "\",\"", body);
    body_add_text(body, "\"]");
    body_end(template, request, body);
}

void api_encode(const struct api_template *template, const struct request *request,
                struct body *body) {
    body->text.len = body->insert_count = 0;
    if (!request_is_raw(request)) {
        template->choices.api->encode(template, request, body);
        return;
    }
    if (template->choices.api->shapes && !template->choices.sends_whole_bodies) {
        translate_row(template, request, body);
        return;
    }
    body_begin(template, request, body);
    body_add_message(body, request, request->messages);
    body_end(template, request, body);
}

void api_write_body(const struct api_template *template, const struct request *request,
                    struct buf *out) {
    struct body body = {0};
    api_encode(template, request, &body);
    out->len = 0;
    body_read(&body, &(struct body_cursor){0}, SIZE_MAX, out);
    body_fini(&body);
}
