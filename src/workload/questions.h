/* The prompts of the answer check. Baselines pair replies by their prompt, so one that is reworded
 * is no longer compared with stored replies. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct question {
    const char *text; /* needs no escaping in JSON */
    int32_t reply_tokens;
    bool is_long; /* a list of lockers comes before the text */
};

/* The most telling come first, in case time runs out. The first OPENING_QUESTIONS are brief. */
enum { QUESTION_COUNT = 16, OPENING_QUESTIONS = 8 };
extern const struct question questions[QUESTION_COUNT];

/* How many lockers the long prompt lists, to fit a context that may be unknown (0). 0 if none fit.
 */
int question_lockers(int32_t context_tokens);
/* The next shorter list, or 0. */
int question_fewer_lockers(int lockers);
/* Appends the prompt, behind a tag. The fingerprint has tag 0; any other makes a twin. */
void question_add_prompt(const struct question *question, int lockers, uint32_t tag,
                         struct buf *out);
/* What stands for the prompt in a fingerprint. The caller frees it. */
char *question_title(const struct question *question, int lockers);
