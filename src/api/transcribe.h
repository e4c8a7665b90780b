/* Adds the output of a reply's events to its transcript. */
#pragma once

#include "api/api.h"
#include "workload/transcript.h"

void transcribe(struct transcript *transcript, const struct api *api,
                const struct content *content);
/* For the copy of the whole reply that ends a stream. Some servers give calls only there. */
void transcribe_final_copy(struct transcript *transcript, const struct api *api,
                           const struct content *content);

/* For the dialects. */

struct call_piece {
    int32_t index;
    struct span id, name, arguments;
    bool arguments_are_json; /* and not a string that holds it */
    bool is_whole;           /* it replaces the arguments so far */
};

void transcribe_call(struct transcript *transcript, const struct call_piece *piece);
/* Adds the "text" of each object in a list. */
void transcribe_text_parts(struct transcript *transcript, struct span parts);
