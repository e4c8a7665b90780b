/* Turns what the feed orders into the bytes of a request. */
#pragma once

#include "api/api.h"
#include "workload/generator.h"

struct joints request_joints(const struct api *api);
/* Replaces `body`. */
void request_write_body(const struct api_template *template, const struct generator *generator,
                        const struct request_spec *order, struct buf *body);
