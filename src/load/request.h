/* Turns what the feed orders into the bytes of a request. */
#pragma once

#include "wire/api.h"
#include "workload/feed.h"

struct joints request_joints(const struct api *api);
/* Replaces `body`. */
void request_write_body(const struct api_template *template, const struct feed *feed,
                        const struct order *order, struct buf *body);
