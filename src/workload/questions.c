#include "workload/questions.h"

#include <inttypes.h>

#include "base/memory.h"

/* Each reads as a text to go on with and as a message, since some APIs have no chat template. Those
 * with long replies have one right way to go on, so that near-ties do not end a comparison early.
 */
const struct question questions[QUESTION_COUNT] = {
    {"The largest ocean on Earth, and the reason that it is so deep, is", 8, false},
    {"A baker sells 14 loaves a day for 6 days. Step by step, the total is", 8, false},
    {"A Python function that returns the larger of two numbers: def larger(a, b):", 8, false},
    {"In French, the sentence 'the train leaves at noon' becomes", 8, false},
    {"The lighthouse keeper opened the door, and to her surprise she found", 8, false},
    {"Plants need sunlight because, inside each of their leaves,", 8, false},
    {"A query that counts the orders of each customer: SELECT customer_id,", 8, false},
    {"To make a good lentil soup, begin with these steps. First,", 8, false},
    {"Go on with the days of the week, round and round: Monday, Tuesday, Wednesday,", 32, false},
    {"Say what is in the first lockers of the list. Locker 1 holds", 12, true},
    {"Go on counting up to one hundred: 1, 2, 3, 4, 5, 6,", 96, false},
    {"The main difference between a virus and a bacterium is that", 8, false},
    {"Dear Ms Okafor, I am sorry that your parcel came late. To make up for it,", 8, false},
    {"Der Herbst ist meine liebste Jahreszeit, weil", 8, false},
    {"A lender charges interest on a loan for three reasons, which are", 8, false},
    {"Go on with the months of the year, round and round: January, February, March,", 32, false},
};

/* The lengths are few, so that servers with different contexts often share one. */
enum { MOST_LOCKERS = 112, FEWEST_LOCKERS = 7, TOKENS_PER_LOCKER = 15, OTHER_TOKENS = 96 };

int question_fewer_lockers(int lockers) { return lockers > FEWEST_LOCKERS ? lockers / 2 : 0; }

int question_lockers(int32_t context_tokens) {
    int lockers = MOST_LOCKERS;
    while (context_tokens && lockers && lockers * TOKENS_PER_LOCKER + OTHER_TOKENS > context_tokens)
        lockers = question_fewer_lockers(lockers);
    return lockers;
}

void question_add_prompt(const struct question *question, int lockers, uint32_t tag,
                         struct buf *out) {
    static const char *const colours[] = {"red", "blue", "green", "black", "white", "grey", "pink"},
                             *const things[] = {"coat", "lamp", "book", "drum", "rope", "bowl",
                                                "kite", "map",  "hat",  "bell", "key"},
                             *const owners[] = {"cook", "nurse", "pilot", "judge", "farmer"};
    buf_printf(out, "[%" PRIu32 "] ", 100000 + tag % 900000);
    for (size_t i = 0; question->is_long && i < (size_t)lockers; i++)
        buf_printf(out, "Locker %zu holds a %s %s for the %s. ", i + 1,
                   colours[i % COUNT_OF(colours)], things[i % COUNT_OF(things)],
                   owners[i % COUNT_OF(owners)]);
    buf_add_text(out, question->text);
}

char *question_title(const struct question *question, int lockers) {
    return question->is_long ? format_text("(A list of %d lockers.) %s", lockers, question->text)
                             : copy_text(question->text);
}
