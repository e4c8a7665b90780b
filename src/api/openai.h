/* What OpenAI's routes have in common. Their replies are read alike, since a server may answer one
 * route in another's shape. */
#pragma once

#include "api/template.h"

/* OpenAI requires a schema to have a name. */
#define SCHEMA_NAME "reply"

struct usage_keys {
    const char *input, *output, *input_details, *output_details;
};

void openai_prepare(struct api_template *template, const struct api_paths *paths);
bool openai_decode(struct span json, struct event *event);
void openai_read_member(struct json_scan *scan, struct span key, struct event *event);
/* Reads what engines add to a reply on any route, such as an error or timings, and skips the rest.
 */
void openai_read_status(struct json_scan *scan, struct span key, struct event *event);
void openai_read_usage(struct json_scan *scan, const struct usage_keys *keys, struct usage *usage);
/* Gateways put Triton's members and OpenAI's into one reply, so each dialect reads both. */
void triton_read_member(struct json_scan *scan, struct span key, struct event *event);
