/* What OpenAI's routes have in common. Their replies are read alike, since a server may answer one
 * route in another's shape. */
#pragma once

#include "api/template.h"

void openai_prepare(struct api_template *template, const struct api_paths *paths);
bool openai_decode(struct span json, struct event *event);
void openai_read_member(struct json_scan *scan, struct span key, struct event *event);
/* Gateways put Triton's members and OpenAI's into one reply, so each dialect reads both. */
void triton_read_member(struct json_scan *scan, struct span key, struct event *event);
