#include "api/sequence.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

/* Events that a server writes back to back arrive closer together than this. */
#define BURST_GAP_NS NS_PER_MS
/* No model decodes faster. */
#define LEAST_STEP_NS (100 * NS_PER_US)

enum {
    MOST_MOMENTS = 1 << 20,
    FEWEST_BEYOND_CHANCE = 3, /* this many blank events matching the missing tokens */
    BURST_SPEEDUP = 8,        /* how much faster a burst is than the other events */
};

/* TPOT is given only if the tokens that have no time could move it by no more than this. */
static const double most_unplaced_share = 0.05;

static void reserve_gaps(struct sequence *sequence, size_t count) {
    if (count <= sequence->gap_room)
        return;
    sequence->gap_room = count > 2 * sequence->gap_room ? count : 2 * sequence->gap_room;
    sequence->gap_buckets = resize(sequence->gap_buckets, sequence->gap_room, sizeof(uint16_t));
}

void sequence_begin(struct sequence *sequence, int64_t expected_tokens) {
    free(sequence->moments);
    *sequence = (struct sequence){.running_count = UNKNOWN_COUNT,
                                  .gap_buckets = sequence->gap_buckets,
                                  .gap_room = sequence->gap_room};
    reserve_gaps(sequence, (size_t)max_i64(expected_tokens, 0));
}

void sequence_fini(struct sequence *sequence) {
    free(sequence->moments);
    free(sequence->gap_buckets);
    *sequence = (struct sequence){0};
}

static void add_gap(struct sequence *sequence, int64_t gap_ns) {
    reserve_gaps(sequence, (size_t)sequence->gaps.count + 1);
    sequence->gap_buckets[sequence->gaps.count] = histogram_bucket_of(gap_ns);
    tally_add(&sequence->gaps, gap_ns);
}

static void add_moment(struct sequence *sequence, int64_t at_ns, int64_t token_estimate,
                       bool is_blank) {
    if (!sequence->moment_count) {
        sequence->gaps_before_blank = sequence->gaps;
        sequence->last_before_blank_ns = sequence->all.end_ns;
    }
    APPEND(sequence->moments, sequence->moment_count) = (struct moment){
        .at_ns = at_ns, .token_estimate = (int32_t)token_estimate, .is_blank = is_blank};
}

static void add_output(struct sequence *sequence, const struct content *content,
                       int64_t token_estimate, int64_t at_ns) {
    struct stretch *all = &sequence->all;
    /* A single gap may be up to three times the limit, if the mean gap is within it. */
    bool in_burst = !all->events || (sequence->burst.events == all->events &&
                                     at_ns - all->end_ns < 3 * BURST_GAP_NS &&
                                     at_ns - sequence->first_ns < all->events * BURST_GAP_NS);
    if (sequence->moment_count)
        add_moment(sequence, at_ns, token_estimate, false);
    if (all->events)
        add_gap(sequence, at_ns - all->end_ns);
    all->events++;
    all->token_estimate += token_estimate;
    all->text.words += max_i64(content->answer.words + content->reasoning.words, 1);
    all->text.pieces += max_i64(content->answer.pieces + content->reasoning.pieces, 1);
    all->end_ns = at_ns;
    sequence->reasoning.events += content->reasoning.pieces > 0;
    token_guess_add(&sequence->reasoning.text, content->reasoning);
    if (all->events == 1) {
        sequence->first = *all;
        sequence->first_ns = at_ns;
    }
    if (in_burst)
        sequence->burst = *all;
}

/* Spaces are left out, since a repeat may be trimmed. */
static uint64_t hash_on(uint64_t hash, const struct content *content) {
    struct span text = content->text.len ? content->text : content->arguments;
    for (size_t i = 0; i < text.len; i++)
        if (text.at[i] != ' ')
            hash = hash * 1099511628211U + (unsigned char)text.at[i];
    return hash;
}

/* Some gateways end by sending the whole text again. In the first few events, a match could be
 * chance. */
static bool repeats_the_answer(const struct sequence *sequence, const struct choice *choice) {
    return sequence->all.events - sequence->reasoning.events >= (choice->finish ? 2 : 4) &&
           choice->delta.answer.pieces > 1 && hash_on(0, &choice->delta) == sequence->answer_hash &&
           sequence->answer_hash;
}

static void note_no_output(struct sequence *sequence, const struct choice *choice, int32_t count,
                           int64_t at_ns) {
    if (count != UNKNOWN_COUNT)
        sequence->count_is_stale = false;
    if (count != UNKNOWN_COUNT && !sequence->all.events)
        sequence->running_count = count;
    bool only_opens = choice->delta.has_role && !sequence->has_role && !sequence->all.events;
    if (choice->delta.is_given && !only_opens && !sequence->finish_ns && !sequence->count_runs &&
        sequence->moment_count < MOST_MOMENTS)
        add_moment(sequence, at_ns, 1, true);
}

bool sequence_add(struct sequence *sequence, const struct choice *choice, int32_t count,
                  int64_t at_ns) {
    /* A message is the whole reply so far, so it counts as output only in a stream without deltas.
     */
    bool is_message = !choice->delta.is_given && !(choice->finish && sequence->all.events);
    const struct content *content = is_message ? &choice->message : &choice->delta;
    int32_t before = sequence->running_count;
    bool has_text = content_has_output(content);
    if (has_text && count == 0)
        count = UNKNOWN_COUNT; /* a placeholder: text is never zero tokens */
    /* After the finish reason, or after a count that stood still while text came, a larger count
     * without text is just the total, and not a new token. */
    bool rose = before != UNKNOWN_COUNT && count > before &&
                (has_text || !(sequence->count_is_stale || sequence->finish_ns));
    /* The only token of a reply may be part of a character, and show no text. */
    bool is_lone_token = !sequence->all.events && count == 1 && choice->finish == FINISH_LENGTH;
    bool is_output = rose || is_lone_token || (has_text && !repeats_the_answer(sequence, choice));
    if (choice->finish && !sequence->finish_ns) {
        sequence->finish_ns = at_ns;
        sequence->finish_count = count > 0 ? count : 0;
    }
    if (!is_output) {
        note_no_output(sequence, choice, count, at_ns);
        sequence->has_role |= choice->delta.has_role;
        return false;
    }
    int64_t token_estimate = 1;
    if (!sequence->all.events) {
        token_estimate = max_i64(count, 1);
    } else if (rose || (sequence->count_runs && count != UNKNOWN_COUNT && count == before)) {
        token_estimate = count - before;
        sequence->count_runs = true;
    }
    sequence->count_is_stale = count <= before && !(sequence->count_runs && count != UNKNOWN_COUNT);
    sequence->running_count = count;
    sequence->answer_hash = hash_on(sequence->answer_hash, content);
    add_output(sequence, content, token_estimate, at_ns);
    return true;
}

void sequence_note_read(struct sequence *sequence, bool ends_mid_event, int64_t at_ns) {
    if (sequence->burst.events == sequence->all.events &&
        at_ns - sequence->burst.end_ns < BURST_GAP_NS)
        sequence->burst_ends_mid_event = ends_mid_event;
}

/* Blank events before the first output event, between two, and after the last. */
struct blanks {
    int64_t leading, inner, trailing;
    int64_t closing; /* tokens that had no event, and ended with the finish reason */
};

static struct blanks blanks_of(const struct sequence *sequence) {
    struct blanks blanks = {0};
    bool has_begun = sequence->last_before_blank_ns;
    for (size_t i = 0; i < sequence->moment_count; i++) {
        if (sequence->moments[i].is_blank) {
            blanks.trailing++;
            continue;
        }
        if (has_begun)
            blanks.inner += blanks.trailing;
        else
            blanks.leading = blanks.trailing;
        blanks.trailing = 0;
        has_begun = true;
    }
    return blanks;
}

static int64_t blanks_total(struct blanks blanks) {
    return blanks.leading + blanks.inner + blanks.trailing + blanks.closing;
}

int64_t sequence_most_events(const struct sequence *sequence) {
    return sequence->all.events + blanks_total(blanks_of(sequence));
}

static bool is_paced(int64_t duration_ns, int64_t tokens, double step_ns) {
    double steps = (double)duration_ns / step_ns;
    return tokens > 0 && steps > (double)tokens / 3 && steps < (double)tokens * 3;
}

/* Which blank events were tokens, given that `missing` tokens had no text. A keep-alive looks the
 * same, so blank events count only if there are just as many, or if they keep the pace of the text.
 */
static struct blanks blank_tokens(const struct sequence *sequence, struct blanks seen,
                                  int64_t missing) {
    int64_t spare = missing - blanks_total(seen);
    bool are_exact =
        (spare == 0 || spare == 1) &&
        (seen.leading + seen.trailing >= FEWEST_BEYOND_CHANCE || !sequence->all.events);
    /* Keep-alives during a prefill may be as many by chance, but come far more slowly. */
    if (are_exact && seen.leading > 1 && sequence->all.events > 1)
        are_exact =
            (sequence->moments[seen.leading - 1].at_ns - sequence->moments->at_ns) *
                (sequence->all.events - 1) <
            3 * (sequence->all.end_ns - sequence->first_ns + BURST_GAP_NS) * (seen.leading - 1);
    struct blanks taken = are_exact ? seen : (struct blanks){0};
    taken.inner = seen.inner <= missing ? seen.inner : 0;
    double step_ns = (double)(sequence->all.end_ns - sequence->first_ns) /
                     (double)max_i64(sequence->all.events + taken.inner - 1, 1);
    const struct moment *trailing = sequence->moments + sequence->moment_count - seen.trailing;
    int64_t count = min_i64(seen.trailing, missing - blanks_total(taken));
    if (!are_exact && count > 0 &&
        is_paced(trailing[count - 1].at_ns - sequence->all.end_ns, count, step_ns))
        taken.trailing = count;

    int64_t last_ns = taken.trailing ? trailing[taken.trailing - 1].at_ns : sequence->all.end_ns;
    if (are_exact && !(step_ns > 0) && sequence->moment_count > 1)
        step_ns =
            (double)(last_ns - sequence->moments->at_ns) / (double)(sequence->moment_count - 1);
    double steps = step_ns > 0 ? (double)(sequence->finish_ns - last_ns) / step_ns : 0;
    double left = (double)(missing - blanks_total(taken));
    if (left > 0 && steps > 1.0 / 3 && fabs(steps - left) <= fmax(1.5, left / 5))
        taken.closing = (int64_t)left;
    else if (left > 0 && steps > 0.5 && steps < 1.5)
        taken.closing = 1; /* the end token */

    count = min_i64(seen.leading, missing - blanks_total(taken));
    if (!are_exact && count > 0 &&
        is_paced(sequence->first_ns - sequence->moments[seen.leading - count].at_ns, count,
                 step_ns))
        taken.leading = count;
    return taken;
}

/* Turns the `taken` blank events into output events, and keeps only those in `moments`. */
static void take_blanks(struct sequence *sequence, struct blanks seen, struct blanks taken) {
    if (taken.closing)
        add_moment(sequence, sequence->finish_ns, taken.closing, true);
    int64_t place = 0, last_ns = sequence->last_before_blank_ns;
    size_t kept = 0;
    sequence->gaps = sequence->gaps_before_blank;
    for (size_t i = 0; i < sequence->moment_count; i++) {
        struct moment moment = sequence->moments[i];
        if (moment.is_blank) {
            int64_t inner = place - seen.leading, trailing = inner - seen.inner;
            place++;
            bool is_token = trailing < taken.trailing || trailing == seen.trailing;
            if (inner < 0)
                is_token = inner >= -taken.leading;
            else if (trailing < 0)
                is_token = taken.inner > 0;
            if (!is_token)
                continue;
            sequence->moments[kept++] = moment;
            sequence->all.events++;
            sequence->all.token_estimate += moment.token_estimate;
            sequence->all.text.pieces += moment.token_estimate;
        }
        if (last_ns) {
            add_gap(sequence, moment.at_ns - last_ns);
        } else if (moment.is_blank) {
            sequence->first_ns = moment.at_ns;
            sequence->first = sequence->burst = (struct stretch){
                .events = 1, .token_estimate = 1, .text = {1, 1}, .end_ns = moment.at_ns};
            sequence->burst_ends_mid_event = false;
        }
        last_ns = sequence->all.end_ns = moment.at_ns;
    }
    sequence->moment_count = kept;
}

/* Returns how many blank events at either end may or may not have been tokens. */
static int64_t place_blank_tokens(struct sequence *sequence, int64_t tokens) {
    int64_t missing = sequence->count_runs ? 0 : tokens - sequence->all.token_estimate;
    struct blanks seen = blanks_of(sequence), taken = {0};
    if (missing > 0)
        taken = blank_tokens(sequence, seen, missing);
    int64_t doubtful = 0;
    /* Where events hold several tokens, there is no telling how many a blank one held. */
    if (missing - blanks_total(taken) > max_i64(2, tokens / 10)) {
        doubtful = taken.leading + taken.trailing;
        taken = (struct blanks){0};
    }
    if (blanks_total(taken) && (sequence->all.events || taken.trailing))
        take_blanks(sequence, seen, taken);
    else
        sequence->moment_count = 0;
    return doubtful >= FEWEST_BEYOND_CHANCE ? doubtful * tokens / sequence->all.events : 0;
}

static int64_t gaps_below(const struct sequence *sequence, int64_t limit_ns) {
    int64_t count = 0;
    if (sequence->gaps.min_ns >= limit_ns)
        return 0;
    uint16_t limit = histogram_bucket_of(limit_ns);
    for (int64_t i = 0; i < sequence->gaps.count; i++)
        count += sequence->gap_buckets[i] < limit;
    return count;
}

/* If no event holds two words, many events hold just one token, and their gaps show how long a
 * token takes. True if hardly any gap is short enough for all `tokens` to fit in the stream's time.
 */
static bool never_keeps_pace(const struct sequence *sequence, int64_t tokens) {
    enum { FEWEST_EVENTS = 8 };
    const struct stretch *all = &sequence->all;
    return all->events >= FEWEST_EVENTS && all->text.words <= all->events &&
           all->text.pieces <= 2 * all->events &&
           10 * gaps_below(sequence, (all->end_ns - sequence->first_ns) * 8 / 7 / (tokens - 1)) <
               all->events;
}

/* True if many gaps are one step long, so that the longer gaps can hold the other tokens. */
static bool keeps_pace(const struct sequence *sequence, int64_t tokens) {
    int64_t step_ns = (sequence->all.end_ns - sequence->first_ns) / (tokens - 1);
    return 5 * (gaps_below(sequence, step_ns * 26 / 25) - gaps_below(sequence, step_ns * 9 / 10)) >=
           sequence->all.events;
}

/* Tokens beyond what the text could hold were never streamed. Returns how many of them could have
 * been generated before the first event or after the last, and so have no known time. */
static int64_t unshown_tokens(const struct sequence *sequence, int64_t tokens, int64_t sent_ns) {
    const struct stretch *all = &sequence->all;
    /* A rare word is several tokens, but not in a stream that has an event for each. */
    int64_t room = max_i64(all->token_estimate,
                           all->text.pieces + (all->text.pieces - all->token_estimate) / 2);
    if (tokens > all->token_estimate && !sequence->count_runs && never_keeps_pace(sequence, tokens))
        room = all->token_estimate;
    double inside_ns = (double)(all->end_ns - sequence->first_ns);
    double outside_ns =
        (double)(sequence->first_ns - sent_ns + max_i64(sequence->finish_ns - all->end_ns, 0));
    if (sequence->count_runs || tokens <= room || outside_ns <= 0 || keeps_pace(sequence, tokens))
        return 0;
    return min_i64(tokens - room,
                   (int64_t)((double)tokens * outside_ns / (outside_ns + inside_ns)));
}

/* Without a running count, a stretch gets a share of the tokens in proportion to its text. */
static int64_t tokens_in(const struct sequence *sequence, const struct stretch *stretch,
                         int64_t tokens) {
    int64_t spare = tokens - sequence->all.token_estimate;
    if (sequence->count_runs || spare <= max_i64(1, tokens / 20))
        return stretch->token_estimate;
    /* Among events of several words, or of one step each, a lone word is a lone token. */
    if (stretch->text.words == 1 &&
        (sequence->all.text.words >= 2 * sequence->all.events || keeps_pace(sequence, tokens)))
        return stretch->token_estimate;
    double share = (double)stretch->text.pieces / (double)sequence->all.text.pieces;
    return clamp_i64(llround(share * (double)tokens), stretch->token_estimate,
                     stretch->token_estimate + spare);
}

/* A proxy that delivers in blocks hands over many events at once, all generated by then. */
static bool opens_with_burst(const struct sequence *sequence) {
    const struct stretch *all = &sequence->all, *burst = &sequence->burst;
    int64_t burst_ns = burst->end_ns - sequence->first_ns, burst_gaps = burst->events - 1;
    int64_t later_ns = all->end_ns - burst->end_ns, later_gaps = all->events - burst->events;
    /* A small model's own steps may be as short as a burst's, and one stall does not make them one.
     */
    if (burst_gaps && burst_ns >= burst_gaps * LEAST_STEP_NS) {
        later_ns -= sequence->gaps.max_ns;
        later_gaps--;
    }
    return later_gaps > 0 && (double)burst_ns * BURST_SPEEDUP * (double)later_gaps <=
                                 (double)later_ns * (double)burst_gaps;
}

/* A buffered reply: under 0.1 ms per token, after a wait twenty times as long as the output. */
static bool came_at_once(const struct sequence *sequence, int64_t tokens, int64_t sent_ns) {
    int64_t span_ns = sequence->all.end_ns - sequence->first_ns;
    return span_ns < tokens * LEAST_STEP_NS && span_ns < (sequence->all.end_ns - sent_ns) / 20;
}

struct decoding sequence_settle(struct sequence *sequence, int64_t tokens, int64_t sent_ns) {
    int64_t unplaced = place_blank_tokens(sequence, tokens);
    const struct stretch *all = &sequence->all;
    if (!all->events)
        return (struct decoding){0};
    bool has_burst = opens_with_burst(sequence);
    const struct stretch *opening = has_burst ? &sequence->burst : &sequence->first;
    struct decoding decoding = {.opening_tokens = tokens_in(sequence, opening, tokens)};
    if (all->events == 1 || came_at_once(sequence, tokens, sent_ns))
        return decoding;
    /* A block that ends inside an event was sent once that event had been generated too. */
    int64_t made =
        decoding.opening_tokens +
        (has_burst && sequence->burst_ends_mid_event ? max_i64(tokens / all->events, 1) : 0);
    int64_t timed = sequence->count_runs ? min_i64(tokens, all->token_estimate) : tokens;
    unplaced += unshown_tokens(sequence, tokens, sent_ns);
    if (decoding.opening_tokens > max_i64(opening->token_estimate, tokens / 2))
        unplaced = decoding.opening_tokens; /* too much would rest on the guess */
    if ((double)unplaced > fmax(2, most_unplaced_share * (double)tokens)) {
        decoding.unplaced_tokens = min_i64(unplaced, tokens);
    } else if (timed > made) {
        decoding.tokens = timed - made;
        decoding.duration_ns = all->end_ns - opening->end_ns;
    }
    return decoding;
}

int64_t sequence_burst_gaps(const struct sequence *sequence) {
    const struct tally *gaps = &sequence->gaps;
    int64_t mean_ns = gaps->sum_ns / max_i64(gaps->count, 1),
            but_for_a_stall_ns = (gaps->sum_ns - gaps->max_ns) / max_i64(gaps->count - 1, 1);
    int64_t limit_ns = min_i64(mean_ns / BURST_SPEEDUP,
                               max_i64(but_for_a_stall_ns / BURST_SPEEDUP, LEAST_STEP_NS));
    return gaps_below(sequence, min_i64(BURST_GAP_NS, limit_ns));
}
