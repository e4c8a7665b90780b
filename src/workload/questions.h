/* The prompts of the answer check. Baselines pair replies by their prompt, so one that is reworded
 * is no longer compared with stored replies. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "recording/answers.h"

struct question {
    const char *text; /* needs no escaping in JSON */
    int32_t reply_tokens;
    int lockers; /* in a list that comes before the text, to make the prompt long */
};

/* The most telling come first, in case time runs out. The opening ones are brief. */
enum { OPENING_QUESTIONS = 8 };
enum { SOME_LOCKERS = 28, MOST_LOCKERS = 112 };
extern const struct question questions[QUESTION_COUNT];

/* How many lockers a prompt may list, in a context that may be unknown (0). */
int questions_most_lockers(int32_t context_tokens);
/* The next shorter list, or 0. */
int questions_fewer_lockers(int lockers);
/* The question with no more than that many. It has no text if it is then not worth asking. */
struct question question_within(size_t index, int most_lockers);
/* Appends the prompt, behind a tag. The fingerprint has tag 0; any other makes a twin. */
void question_add_prompt(const struct question *question, uint32_t tag, struct buf *out);
/* What stands for the prompt in a fingerprint. The caller frees it. */
char *question_title(const struct question *question);
