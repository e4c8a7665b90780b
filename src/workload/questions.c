#include "workload/questions.h"

#include <inttypes.h>

#include "base/memory.h"

/* Each reads as a text to go on with and as a message, since some APIs have no chat template. Those
 * with long replies have one right way to go on, so that near-ties do not end a comparison early.
 */
const struct question questions[QUESTION_COUNT] = {
    {"The largest ocean on Earth, and the reason that it is so deep, is", 8, 0},
    {"A baker sells 14 loaves a day for 6 days. Step by step, the total is", 8, 0},
    {"A Python function that returns the larger of two numbers: def larger(a, b):", 8, 0},
    {"In French, the sentence 'the train leaves at noon' becomes", 8, 0},
    {"The lighthouse keeper opened the door, and to her surprise she found", 8, 0},
    {"Plants need sunlight because, inside each of their leaves,", 8, 0},
    {"A query that counts the orders of each customer: SELECT customer_id,", 8, 0},
    {"To make a good lentil soup, begin with these steps. First,", 8, 0},
    {"Go on with the months, round and round: November, December, January, February,", 32, 0},
    {"Say what is in the first lockers of the list. Locker 1 holds", 8, SOME_LOCKERS},
    {"Go on counting up to one hundred: 1, 2, 3, 4, 5, 6,", 64, 0},
    {"The main difference between a virus and a bacterium is that", 8, 0},
    {"Dear Ms Okafor, I am sorry that your parcel came late. To make up for it,", 8, 0},
    {"Der Herbst ist meine liebste Jahreszeit, weil", 8, 0},
    {"A lender charges interest on a loan for three reasons, which are", 8, 0},
    {"Say what is in the first lockers of the list. Locker 2 holds", 12, MOST_LOCKERS},
};

/* The lengths are few, so that servers with different contexts often share one. */
int questions_fewer_lockers(int lockers) { return lockers > SOME_LOCKERS / 4 ? lockers / 2 : 0; }

int questions_most_lockers(int32_t context_tokens) {
    enum { TOKENS_PER_LOCKER = 15, OTHER_TOKENS = 80 };
    int lockers = MOST_LOCKERS;
    while (context_tokens && lockers && lockers * TOKENS_PER_LOCKER + OTHER_TOKENS > context_tokens)
        lockers = questions_fewer_lockers(lockers);
    return lockers;
}

struct question question_within(size_t index, int most_lockers) {
    struct question question = questions[index];
    if (question.lockers <= most_lockers)
        return question;
    if (!most_lockers || (question.lockers == MOST_LOCKERS && most_lockers <= SOME_LOCKERS))
        question.text = NULL;
    question.lockers = most_lockers;
    return question;
}

void question_add_prompt(const struct question *question, uint32_t tag, struct buf *out) {
    static const char *const colours[] = {"red", "blue", "green", "black", "white", "grey", "pink"},
                             *const things[] = {"coat", "lamp", "book", "drum", "rope", "bowl",
                                                "kite", "map",  "hat",  "bell", "key"},
                             *const owners[] = {"cook", "nurse", "pilot", "judge", "farmer"};
    buf_printf(out, "[%" PRIu32 "] ", 100000 + tag % 900000);
    for (size_t i = 0; i < (size_t)question->lockers; i++)
        buf_printf(out, "Locker %zu holds a %s %s for the %s. ", i + 1,
                   colours[i % COUNT_OF(colours)], things[i % COUNT_OF(things)],
                   owners[i % COUNT_OF(owners)]);
    buf_add_text(out, question->text);
}

char *question_title(const struct question *question) {
    return question->lockers
               ? format_text("(A list of %d lockers.) %s", question->lockers, question->text)
               : copy_text(question->text);
}
