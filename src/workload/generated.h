/* The kinds of text that are written straight into a body. The source of each is a request's spec.
 */
#pragma once

#include "workload/generator.h"

typedef void text_maker(const struct part *part, struct buf *out);

/* The part's number seeds it. */
text_maker generate_salt;

void add_generated(struct request *request, const struct request_spec *spec, text_maker *generate,
                   uint64_t number, double tokens);
void add_words(struct request *request, const struct request_spec *spec, uint64_t number,
               double tokens);
/* Returns the length of the shared prefix, which may be 0. */
double add_prefix(struct request *request, const struct request_spec *spec);
/* The messages of a session's request. */
void play_compose(const struct request_spec *spec, struct request *request);
