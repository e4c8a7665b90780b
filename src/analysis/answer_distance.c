#include "analysis/answer_distance.h"

#include <math.h>

#include "base/buf.h"
#include "base/memory.h"

enum {
    STRETCH_TOKENS = 8,
    OPENING_WORDS = 8, /* further on, a near-tie has too often parted two sound replies */
    LONGEST_WORD_BYTES = 12,
    LONGEST_LOOP_BYTES = 16,
    FEWEST_LOOPS = 7,
};

/* Two servers that choose different tokens had a near-tie if they differ by less about the odds. */
static const double near_tie_nats = 2;

static bool is_stuck(const struct answer *answer) {
    struct span text = span_trim(span_of(answer->text));
    for (size_t period = 1; period <= LONGEST_LOOP_BYTES && period < text.len; period++) {
        size_t looping = period;
        while (looping < text.len &&
               text.at[text.len - 1 - looping] == text.at[text.len - 1 - looping + period])
            looping++;
        if (looping >= FEWEST_LOOPS * period)
            return true;
    }
    return !text.len;
}

double answers_stuck_share(const struct answer_set *replies) {
    size_t stuck = 0;
    for (size_t i = 0; i < replies->count; i++)
        stuck += is_stuck(&replies->items[i]);
    return replies->count ? (double)stuck / (double)replies->count : NAN;
}

/* NaN if it is not among the likeliest. */
static double listed_logprob(const struct answer_token *token, uint16_t hash, double near) {
    double found = NAN;
    /* Pieces of characters all have the same text. */
    for (size_t i = 0; i < token->top_count; i++)
        if (token->top[i] == hash && !(fabs(found - near) < fabs(token->logprobs[i] - near)))
            found = token->logprobs[i];
    return found;
}

/* The most that an unlisted token can have. */
static double unlisted_logprob(const struct answer_token *token) {
    double lowest = 0;
    for (size_t i = 0; i < token->top_count; i++)
        lowest = fmin(lowest, token->logprobs[i]);
    return token->top_count == 1 ? fmin(lowest, log(fmax(1 - exp(lowest), 0.01))) : lowest;
}

static double logprob_or_bound(const struct answer_token *token, uint16_t hash) {
    double listed = listed_logprob(token, hash, 0);
    return isnan(listed) ? unlisted_logprob(token) : listed;
}

/* The mean change in the log-probabilities of the tokens that `from` lists. */
static double change_from(const struct answer_token *from, const struct answer_token *to) {
    double sum = 0;
    for (size_t i = 0; i < from->top_count; i++) {
        double own = from->logprobs[i], other = listed_logprob(to, from->top[i], own);
        sum += isnan(other) ? fmax(own - unlisted_logprob(to), 0) : fabs(own - other);
    }
    return sum / from->top_count;
}

static double token_distance(const struct answer_token *one, const struct answer_token *other) {
    if (one->top_count != other->top_count)
        return one->top_count < other->top_count ? change_from(one, other)
                                                 : change_from(other, one);
    return (change_from(one, other) + change_from(other, one)) / 2;
}

/* By how much each of two servers prefers its own choice to the other's, added up. */
static double disagreement_nats(const struct answer_token *one, const struct answer_token *other) {
    return fabs(logprob_or_bound(one, one->chosen) - logprob_or_bound(one, other->chosen)) +
           fabs(logprob_or_bound(other, other->chosen) - logprob_or_bound(other, one->chosen));
}

struct pair_distance {
    double logprobs, worst_stretch; /* NaN without log-probabilities */
    bool had_near_tie;
    bool differs; /* in its text, and not after a near-tie */
    size_t agreed_words, words;
};

/* Once two replies differ, their tokens follow different texts, and say nothing about each other.
 */
static void compare_tokens(struct answer_pair pair, size_t horizon, struct pair_distance *found) {
    double recent[STRETCH_TOKENS] = {0}, sum = 0, stretch = 0;
    size_t count = 0;
    for (size_t i = 0;
         i < horizon && i < pair.reference->token_count && i < pair.reply->token_count; i++) {
        const struct answer_token *one = &pair.reference->tokens[i],
                                  *other = &pair.reply->tokens[i];
        bool is_listed = one->top_count && other->top_count;
        if (is_listed) {
            double distance = token_distance(one, other),
                   *oldest = &recent[count++ % STRETCH_TOKENS];
            sum += distance;
            stretch += distance - *oldest;
            *oldest = distance;
            found->logprobs = sum / (double)count;
            found->worst_stretch = fmax(found->worst_stretch, stretch / STRETCH_TOKENS);
        }
        if (one->chosen == other->chosen)
            continue;
        if (is_listed) {
            double nats = disagreement_nats(one, other);
            found->had_near_tie =
                nats < near_tie_nats && one->top_count > 1 && other->top_count > 1;
            found->worst_stretch = fmax(found->worst_stretch, nats / STRETCH_TOKENS * 2);
        }
        return;
    }
}

/* Text without spaces is cut into pieces. Empty at the end. */
static struct span take_word(const char **text) {
    *text += strspn(*text, " ");
    size_t len = strcspn(*text, " ");
    struct span word = {*text, len < LONGEST_WORD_BYTES ? len : LONGEST_WORD_BYTES};
    *text += word.len;
    return word;
}

static void compare_words(struct answer_pair pair, size_t horizon, struct pair_distance *found) {
    const char *one = pair.reference->text, *other = pair.reply->text;
    for (; found->words < horizon; found->words++) {
        struct span word = take_word(&one), other_word = take_word(&other);
        if (!word.len && !other_word.len)
            break;
        found->differs |=
            word.len != other_word.len || memcmp(word.at, other_word.at, word.len) != 0;
        found->agreed_words += !found->differs;
    }
    found->differs &= !found->had_near_tie;
}

static double text_distance(const struct pair_distance *pair) {
    double words = fmin((double)pair->words, OPENING_WORDS);
    return pair->differs ? fmax(1 - (double)pair->agreed_words / words, 0) : 0;
}

/* Places in which a fault may sit, while all other words agree. */
static const struct part {
    size_t from_word, to_word;
    bool only_long_prompt;
} parts[] = {{0, SIZE_MAX, true},  {0, 1, false},         {1, 2, false},
             {8, SIZE_MAX, false}, {16, SIZE_MAX, false}, {32, SIZE_MAX, false}};

/* Each word that is compared is a chance for two replies to part. */
struct partings {
    double chances, count;
    struct {
        double chances, count;
    } within[COUNT_OF(parts)];
};

static void add_parting(struct partings *partings, const struct pair_distance *pair, bool is_long) {
    double chances = (double)(pair->agreed_words + pair->differs);
    partings->chances += chances;
    partings->count += pair->differs;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i].only_long_prompt && !is_long)
            continue;
        partings->within[i].chances +=
            fmax(fmin(chances, (double)parts[i].to_word) - (double)parts[i].from_word, 0);
        partings->within[i].count += pair->differs && pair->agreed_words >= parts[i].from_word &&
                                     pair->agreed_words < parts[i].to_word;
    }
}

/* If all replies part in one place, the odds against that being chance, as a power of ten. */
static double odds_against(const struct partings *partings) {
    double odds = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (partings->count > 0 && partings->within[i].count == partings->count)
            odds = fmax(odds,
                        partings->count * log10(partings->chances / partings->within[i].chances));
    return odds;
}

static const struct answer *reply_to(const struct answer_set *set, const char *prompt) {
    for (size_t i = 0; i < set->count; i++)
        if (!strcmp(set->items[i].prompt, prompt))
            return &set->items[i];
    return NULL;
}

struct answer_comparison answers_compare(const struct answer_set *reference,
                                         const struct answer_set *replies, size_t horizon) {
    struct answer_comparison found = {0};
    struct partings partings = {0};
    struct {
        double sum, count, most;
    } totals[ANSWER_MEASURES] = {0};
    for (const struct answer *reply = replies->items; reply < replies->items + replies->count;
         reply++) {
        struct answer_pair pair = {reply_to(reference, reply->prompt), reply};
        if (!pair.reference)
            continue;
        struct pair_distance distance = {.logprobs = NAN, .worst_stretch = NAN};
        compare_tokens(pair, horizon, &distance);
        compare_words(pair, horizon, &distance);
        add_parting(&partings, &distance, reply->has_long_prompt);
        bool got_stuck = is_stuck(reply) && !is_stuck(pair.reference) && !distance.had_near_tie;
        found.pairs++;
        const double own[ANSWER_MEASURES] = {[MEASURE_REPETITION] = got_stuck,
                                             [MEASURE_LOGPROBS] = distance.logprobs,
                                             [MEASURE_WORST_STRETCH] = distance.worst_stretch,
                                             [MEASURE_TEXT] = text_distance(&distance),
                                             [MEASURE_DAMAGED_PART] = distance.differs};
        for (enum answer_measure measure = 0; measure < ANSWER_MEASURES; measure++) {
            if (isnan(own[measure]))
                continue;
            totals[measure].sum += own[measure];
            if (++totals[measure].count == 1 || own[measure] > totals[measure].most) {
                totals[measure].most = own[measure];
                found.examples[measure] = pair;
            }
        }
    }
    double *distances = found.distances.of;
    for (enum answer_measure measure = 0; measure < ANSWER_MEASURES; measure++)
        distances[measure] =
            totals[measure].count > 0 ? totals[measure].sum / totals[measure].count : NAN;
    if (totals[MEASURE_WORST_STRETCH].count > 0)
        distances[MEASURE_WORST_STRETCH] = totals[MEASURE_WORST_STRETCH].most;
    /* As noise, any parting at all says that replies part by chance. */
    if (found.pairs)
        distances[MEASURE_DAMAGED_PART] = fmax(odds_against(&partings), fmin(partings.count, 1));
    return found;
}
