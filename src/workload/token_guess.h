/* How many tokens a text may hold, by its look alone. It is for sharing out a count that the server
 * gave, and for telling when that count cannot be of this text. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct token_guess {
    int64_t words;  /* a lower bound: no common tokenizer joins two words */
    int64_t pieces; /* words, digits, marks and bytes beyond ASCII: there are rarely more */
};

/* `escaped` is the inside of a JSON string. */
struct token_guess token_guess_of(struct span escaped);

static inline void token_guess_add(struct token_guess *sum, struct token_guess more) {
    sum->words += more.words;
    sum->pieces += more.pieces;
}
