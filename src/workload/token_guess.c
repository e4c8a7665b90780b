#include "workload/token_guess.h"

enum { LETTERS_PER_PIECE = 8, PIECES_PER_ESCAPED_CHARACTER = 3 };

static bool is_letter(char byte) { return (unsigned char)((byte | ' ') - 'a') < 26; }

static bool is_digit(char byte) { return (unsigned char)(byte - '0') < 10; }

struct token_guess token_guess_of(struct span escaped) {
    struct token_guess guess = {0};
    int letters = 0;
    bool after_space = true;
    for (size_t i = 0; i < escaped.len; i++) {
        char byte = escaped.at[i];
        if (is_letter(byte)) {
            guess.words += after_space;
            guess.pieces += letters++ % LETTERS_PER_PIECE == 0;
        } else if (byte == '\\' && i + 1 < escaped.len) {
            bool is_code = escaped.at[i + 1] == 'u';
            guess.pieces += is_code ? PIECES_PER_ESCAPED_CHARACTER : 1;
            i += is_code ? sizeof "u0000" - 1 : 1;
        } else {
            /* A space is part of the word beside it, but not of a number. */
            guess.pieces +=
                byte != ' ' || (i + 1 == escaped.len ? !guess.pieces : is_digit(escaped.at[i + 1]));
        }
        after_space = byte == ' ';
        letters = is_letter(byte) ? letters : 0;
    }
    return guess;
}
