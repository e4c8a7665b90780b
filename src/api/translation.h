/* Data sets and sessions hold content, tools and fields in chat's shape. This puts them into the
 * shapes of another dialect, and refuses what that has no place for. */
#pragma once

#include "api/template.h"

/* A file of ours, or one that a recorded part names or holds. Each span is a string's inside. */
struct image {
    struct span url;        /* empty if there is a media type */
    struct span media_type; /* of base64 data */
    struct span data, detail;
    const struct request *request; /* if set, the data is in these parts of it */
    struct message parts;
};

/* What becomes of one of chat's fields. A field without a rule goes as it is. */
struct field_rule {
    const char *name;
    const char *idle; /* the value that asks for nothing, and is left out; may be NULL */
    const char *key;  /* its name in the dialect */
    /* Appends the dialect's value, or returns false. NULL refuses every other value. */
    bool (*add_value)(struct span value, struct body *body);
};

struct shapes {
    const char *text_type, *reply_type; /* of a text part: anyone else's, and the model's */
    const char *own_parts;              /* the types that go as they are, with spaces between */
    const char *system_field;           /* in which `encode` puts system prompts, or NULL */
    void (*add_image)(const struct image *image, struct body *body);
    const struct field_rule *fields; /* ends with a NULL name */
};

/* Encodes a raw request, which holds chat's messages. */
void translate_row(const struct api_template *template, const struct request *request,
                   struct body *body);
/* `fields` are members, each after a comma. */
void translate_fields(const struct api_template *template, struct span fields, struct body *body);

/* For the dialects. */

/* A string, or a list of parts. */
void translate_content(const struct shapes *shapes, const struct request *request,
                       const struct message *message, struct body *body);
/* The same as elements of a list, each after `*separator`, which then becomes a comma. */
void translate_parts(const struct shapes *shapes, const struct request *request,
                     const struct message *message, const char **separator, struct body *body);
/* Moves the reasoning that a recorded message has into `*text`, and notes its other members. */
bool translate_members(const struct message *message, struct span *text, struct body *body);
void image_add_data(const struct image *image, struct body *body);
/* Appends a list of tools. `add_function` gets the inside of each of chat's, and with `takes_flat`
 * also each function that has no wrapping. The others go as they are. */
bool translate_tools(struct span tools, void (*add_function)(struct span json, struct body *body),
                     bool takes_flat, struct body *body);
/* Appends `opening` and the member of `object` with this key. False if there is none. */
bool body_add_member_of(struct body *body, const char *opening, struct span object,
                        const char *key);
