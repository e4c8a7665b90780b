#include "recording/answers.h"

#include <stdlib.h>

const char *answer_measure_name(enum answer_measure measure) {
    static const char *const names[ANSWER_MEASURES] = {"repetition", "logprobs", "worst_stretch",
                                                       "text", "damaged_part"};
    return names[measure];
}

void answer_set_fini(struct answer_set *set) {
    for (size_t i = 0; i < set->count; i++) {
        free(set->items[i].prompt);
        free(set->items[i].text);
        free(set->items[i].tokens);
    }
    free(set->items);
    *set = (struct answer_set){0};
}

void answer_fingerprints_fini(struct answer_fingerprints *fingerprints) {
    for (size_t i = 0; i < fingerprints->count; i++) {
        free(fingerprints->items[i].class_name);
        free(fingerprints->items[i].api);
        answer_set_fini(&fingerprints->items[i].replies);
    }
    free(fingerprints->items);
    *fingerprints = (struct answer_fingerprints){0};
}
