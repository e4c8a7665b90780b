/* What the trials of `llmdyno tune` come to. */
#pragma once

#include "analysis/tuning.h"

enum tuning_answer {
    TUNING_TOO_FEW_TRIALS,
    TUNING_NOTHING_WORKED,
    TUNING_KEEP,
    TUNING_UNCONFIRMED, /* the best so far, with too few rounds to tell its gain */
    TUNING_BETTER,
    TUNING_RESCUED /* the best works, and the current setting does not */
};

struct variable_effect {
    double share; /* of the best's score that the variable's worst value loses; a guess */
    bool matters;
};

struct tuning_verdict {
    enum tuning_answer answer;
    size_t best, challenger;     /* SIZE_MAX for none */
    size_t rounds, lost_rounds;  /* in the second kind, the challenger fell short */
    struct paired_change change; /* of the challenger's score against the current one's, at 95% */
    double guessed_share;        /* the same as the search saw it, or NaN */
    struct variable_effect effects[MOST_VARIABLES];
};

enum { FEWEST_CONFIRMING_ROUNDS = 2 };

const char *tuning_answer_name(enum tuning_answer answer);
struct tuning_verdict tuning_verdict_of(const struct tuning *tuning);
/* The setting to confirm, or SIZE_MAX. */
size_t tuning_challenger(const struct tuning *tuning, const struct guess *guesses);
/* With a 95% interval. */
struct paired_change tuning_change_of(const struct tuning *tuning,
                                      const struct paired_round *rounds, size_t count);
/* What the search promises of a setting over the current one; infinite if that cannot win. */
double tuning_guessed_share(const struct tuning *tuning, const struct guess *guesses,
                            size_t setting);
/* How many finished trials in the search had this value, and how many of their settings failed. */
struct value_record {
    size_t tried, failed;
};

struct value_record tuning_value_record(const struct tuning *tuning, size_t variable, size_t value);
