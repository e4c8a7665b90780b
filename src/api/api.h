/* The API dialects, and the request that each one takes. */
#pragma once

#include <jansson.h>

#include "net/endpoint.h"

struct api_template;
struct api_paths;

struct api {
    const char *name;
    const char *route;
    const char *before_prompt, *after_prompt;
    const char *length_fields[2]; /* the likelier first */
    /* Fills in a template from its choices. */
    void (*shape)(struct api_template *template, const struct api_paths *paths);
    const char *before_reply, *after_reply; /* around a reply that a conversation carries forward */
    const char *between_inputs;             /* only where nothing is generated */
    const char *before_system, *after_system; /* only where a system prompt has a role of its own */
};

enum { API_COMPLETIONS, API_CHAT, API_EMBEDDINGS, API_TRITON, API_COUNT };
extern const struct api apis[API_COUNT];

const struct api *api_named(const char *name);
static inline bool api_embeds(const struct api *api) { return api == &apis[API_EMBEDDINGS]; }

/* Where a URL puts the routes. It may end in a version, or in a whole route, which names the API.
 */
struct api_paths {
    char *root;       /* of /health and other engine routes */
    char *base;       /* of /models and /completions */
    char *other_base; /* where they may be instead, or NULL */
    const struct api *named;
    char *model; /* that a Triton route names, or NULL */
};

void api_paths_init(struct api_paths *paths, const char *url_path);
/* Exchanges `base` and `other_base`. False if there is no other. */
bool api_paths_swap_bases(struct api_paths *paths);
void api_paths_fini(struct api_paths *paths);

struct api_choices {
    const struct api *api;
    const char *model; /* NULL sends none */
    const char *length_field;
    unsigned fields; /* of enum engine_field */
    bool stream;
    const json_t *extra_body; /* its members replace ours, and a null removes one */
    bool ignores_eos_with_tools;
    bool asks_for_several; /* choices; it is also set by `extra_body` */
};

/* A request with everything but the prompt and the length filled in. */
struct api_template {
    struct api_choices choices;
    char *path;
    json_t *fixed_fields;
    json_t *nested_fields;  /* inside the length field, or NULL */
    struct buf openings[4]; /* with and without our model and our ignore_eos */
    struct buf before_length;
    const char *after_length;
};

/* The first member of `extra_body` that would change what is measured, or NULL. */
const char *api_reserved_field(const json_t *extra_body, bool streams);
void api_template_init(struct api_template *template, const struct api_paths *paths,
                       const struct api_choices *choices);
void api_template_fini(struct api_template *template);
/* Whether a request with these traits gets no ignore_eos from us. llama-server aborts if a grammar
 * leaves it nothing but the end token to choose, and it makes a grammar of any tools. */
bool api_withholds_ignore_eos(const struct api_choices *choices, unsigned traits);

enum body_prompt { PROMPT_MEMBERS, PROMPT_TEXT, PROMPT_SYSTEM_AND_TEXT };

struct body_shape {
    enum body_prompt prompt;
    int32_t output_tokens; /* below 1, it is left out */
    struct span fields;    /* the request's own members, each after a comma */
    unsigned traits;       /* of those: enum request_trait */
};

/* Between these two goes the prompt, escaped for JSON, or if it is not text, whole members. */
void api_begin_body(const struct api_template *template, const struct body_shape *shape,
                    struct buf *body);
void api_end_body(const struct api_template *template, const struct body_shape *shape,
                  struct buf *body);
