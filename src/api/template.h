/* What every request to one server has in common, worked out once, so that encoding only copies. */
#pragma once

#include "api/api.h"
#include "engines/engines.h"

struct api_choices {
    const struct api *api;
    const char *model; /* NULL sends none */
    const char *length_field;
    unsigned fields; /* of enum engine_field */
    bool stream;
    const json_t *extra_body; /* its members replace ours, and a null removes one */
    json_t *schema;           /* that replies must follow, or NULL */
    bool ignores_eos_with_tools;
    bool sends_whole_bodies; /* a batch file's, which are in the API's own shape */
    bool asks_for_several;   /* replies to one prompt, as "n" does; `extra_body` can set it too */
};

struct api_template {
    struct api_choices choices;
    char *path;
    json_t *fixed_fields;
    json_t *nested_fields;    /* sent inside the length field, or NULL */
    struct buf prefixes[4];   /* the fixed fields as text, with and without model and ignore_eos */
    struct buf before_length; /* the text before the output limit, such as `"max_tokens":` */
    const char *after_length;
};

void api_template_init(struct api_template *template, const struct api_paths *paths,
                       const struct api_choices *choices);
void api_template_fini(struct api_template *template);
/* Replaces `body`. Several workers may call it at the same time. */
void api_encode(const struct api_template *template, const struct request *request,
                struct body *body);
/* The same, written out whole. */
void api_write_body(const struct api_template *template, const struct request *request,
                    struct buf *out);
/* Whether two servers are sent the same requests. */
bool api_templates_match(const struct api_template *one, const struct api_template *other);
/* The "request" object of a result's server; null before the template is made. */
json_t *api_template_to_json(const struct api_template *template);
bool api_template_sends_ignore_eos(const struct api_template *template);
/* What the members of --extra-body mean for a request: enum request_trait. */
unsigned api_extra_body_traits(const json_t *extra_body);
/* Whether --extra-body has a schema or tools that keep ignore_eos out of every request. */
bool api_template_withholds_ignore_eos(const struct api_template *template);
/* Whether a request with these traits gets no ignore_eos from us. llama-server aborts if a grammar
 * leaves it nothing but the end token to choose, and it makes a grammar of any tools. */
bool api_withholds_ignore_eos(const struct api_choices *choices, unsigned traits);

/* For the dialects. */

/* Adds ignore_eos, if it is chosen and safe, and then --extra-body and the schema. */
void template_add_user_fields(json_t *fields, const struct api_choices *choices);
/* A body is these two, around the members that hold the prompt. */
void body_begin(const struct api_template *template, const struct request *request,
                struct body *body);
void body_end(const struct api_template *template, const struct request *request,
              struct body *body);
/* For an API without roles: the text of all messages, with `after_user` after each of the user's
 * but the last. */
void body_add_joined(const struct request *request, const char *after_user, struct body *body);
/* The `encode` of an API whose prompt is one string, in its `prompt_field`. */
void encode_as_one_text(const struct api_template *template, const struct request *request,
                        struct body *body);
/* The same for a list of strings, one for each input. */
void encode_as_texts(const struct api_template *template, const struct request *request,
                     struct body *body);
