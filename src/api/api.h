/* The API dialects. Each is one file that defines a `struct api`, and one row of api.c. Code
 * outside api/ asks about traits, and never which dialect is in use. */
#pragma once

#include <jansson.h>

#include "api/body.h"
#include "api/event.h"

enum api_trait {
    GENERATES = 1,         /* replies are text: they have a length, and can stream */
    TAKES_INPUTS = 2,      /* a request may hold several separate texts */
    HAS_ROLES = 4,         /* messages stay apart; otherwise they are joined into one text */
    TAKES_ROW_FIELDS = 8,  /* a data set's own request fields, and the bodies of a batch file */
    IS_PROBED = 16,        /* tried, in the table's order, if nothing names an API */
    MODEL_IN_ROUTE = 32,   /* the model's name follows the route; other routes end the URL */
    USAGE_ON_REQUEST = 64, /* even a whole reply has no token counts unless they are asked for */
    TAKES_SCHEMA = 128,
    MAY_DROP_FIELDS = 256,       /* engines accept ignore_eos on it, and may then leave it out */
    SCORES_INPUTS = 512,         /* the inputs are documents, and the reply has a score for each */
    HAS_CLOSING_EVENT = 1024,    /* so "[DONE]" shows only that a gateway has stopped relaying */
    FINISHES_IN_PARTS = 1 << 15, /* a finish reason may end just one stretch of the input */
    TAKES_IMAGES = 1 << 16,
    TAKES_AUDIO = 1 << 17,
    TAKES_ONLY_AUDIO = 1 << 18, /* a request is one audio file, as it is, with no text */
};

struct api_paths;
struct api_template;
struct shapes;
struct transcript;

struct api {
    const char *name;  /* as in --api and in results */
    const char *title; /* for messages, where the name would be unclear; may be NULL */
    const char *route;
    unsigned traits;
    const char *content_type; /* of a request; NULL for JSON */
    /* --extra-body may set none of these. */
    const char *prompt_field;
    const char *length_fields[2]; /* in the order in which they are probed; may be NULL */
    const char *header;           /* "Name: value", sent unless the user has one; may be NULL */
    const char *key_header;       /* that carries the key, besides Authorization; may be NULL */
    const struct shapes *shapes;  /* if it has roles, and other shapes than chat's */
    /* Sets the template's fixed fields. The path is the route, the output limit goes into the
     * length field, and the user's fields are added, unless it arranges those itself. */
    void (*prepare)(struct api_template *template, const struct api_paths *paths);
    /* Appends the body of a request that is not raw. Call it through api_encode. */
    void (*encode)(const struct api_template *template, const struct request *request,
                   struct body *body);
    /* Reads one event, or a whole reply, without allocating. False if it is not a JSON object. */
    bool (*decode)(struct span json, struct event *event);
    /* With TAKES_SCHEMA: a new object of the fields that ask for it. */
    json_t *(*schema_fields)(json_t *schema);
    /* A new object of the fields that ask for the likeliest tokens' log-probabilities. May be NULL.
     */
    json_t *(*logprob_fields)(int top_tokens);
    /* Reads the `calls` that `decode` found. NULL if they are in chat's shape. */
    void (*transcribe_calls)(struct transcript *transcript, struct span calls);
};

/* Ends with NULL. */
extern const struct api *const apis[];

/* Each of these three gives NULL if there is no such API. */
const struct api *api_named(const char *name);
const struct api *api_first_with(unsigned traits);
/* The API whose route is in a URL, or in the path of one. */
const struct api *api_in_url(const char *url);

/* Whether it has all of `traits`. NULL, for an API that is not chosen yet, stands for the first. */
static inline bool api_has(const struct api *api, unsigned traits) {
    return ((api ? api : apis[0])->traits & traits) == traits;
}

struct api_names {
    char text[200];
};

/* The APIs that have all of `traits`, as in "completions, chat or triton". */
struct api_names api_names(unsigned traits);
/* The first member of `extra_body` that would change what is measured, or NULL. `chosen` is
 * NULL if the API is still to be found. */
const char *api_reserved_field(const struct api *chosen, const json_t *extra_body, bool streams);

/* Where a URL puts the routes. It may end in a version, or in a route, which names the API. */
struct api_paths {
    char *root;       /* of /health and other engine routes */
    char *base;       /* of /models and /completions */
    char *other_base; /* where those may be instead, or NULL */
    const struct api *named;
    char *model; /* that the route names, or NULL */
};

void api_paths_init(struct api_paths *paths, const char *url_path);
/* Exchanges `base` and `other_base`. False if there is no other. */
bool api_paths_swap_bases(struct api_paths *paths);
void api_paths_fini(struct api_paths *paths);
