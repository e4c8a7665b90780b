#include "load/flight.h"

#include "base/clock.h"

#define OVERDUE_AFTER_NS (10 * NS_PER_S)
enum { PATIENCE_IN_WAITS = 10 };

void answers_add(struct answers *answers, const struct flight *flight,
                 const struct request_record *request) {
    answers->latest_end_ns =
        max_i64(answers->latest_end_ns, flight->is_lost ? 0 : request->done_ns);
    if (request->outcome != OUTCOME_OK)
        return;
    int64_t answered_ns = request->first_ns ? request->first_ns : request->done_ns;
    answers->longest_wait_ns = max_i64(answers->longest_wait_ns, answered_ns - request->sent_ns);
    answers->latest_id = max_i64(answers->latest_id, flight->id);
    answers->most_prompt_tokens = fmax(answers->most_prompt_tokens, flight->prompt_tokens);
    answers->most_output_tokens = fmax(answers->most_output_tokens, flight->output_tokens);
    answers->latest_sent_ns = max_i64(answers->latest_sent_ns, flight->sent_ns);
    answers->latency_ns += (double)(request->done_ns - request->sent_ns);
    answers->output_tokens += fmax(record_tokens_per_choice(request), 1);
    answers->are_streamed |= request->events > 1;
    if (flight->token_estimate && request->output_tokens > 0) {
        answers->estimated_tokens += (double)flight->token_estimate;
        answers->counted_tokens += record_tokens_per_choice(request);
    }
}

double flight_tokens_made(const struct flight *flight, const struct answers *answers) {
    return (double)flight->token_estimate *
           (answers->estimated_tokens > 0 ? answers->counted_tokens / answers->estimated_tokens
                                          : 1);
}

/* Far longer than the request should have to wait for output, even if it is the largest so far. */
static int64_t patience_ns(const struct flight *flight, const struct answers *answers) {
    double size = fmax(1, flight->prompt_tokens / fmax(answers->most_prompt_tokens, 1));
    if (!answers->are_streamed)
        size = fmax(size, flight->output_tokens / fmax(answers->most_output_tokens, 1));
    return llround(fmin(PATIENCE_IN_WAITS * size * (double)answers->longest_wait_ns, 1e18));
}

/* A whole reply, or one that reasons unseen, may make all its tokens before it shows any. */
static int64_t generation_ns(const struct flight *flight, const struct answers *answers) {
    const double margin = 2, unlimited_tokens = 32768;
    double tokens = flight->output_tokens > 0 ? flight->output_tokens : unlimited_tokens;
    return llround(fmin(margin * tokens * answers->latency_ns / answers->output_tokens, 1e18));
}

static bool was_overtaken(const struct flight *flight, const struct answers *answers) {
    return flight->first_ns ? flight->last_ns < answers->latest_sent_ns
                            : flight->id < answers->latest_id;
}

int64_t flights_mark_overdue(struct flights *flights, const struct answers *answers,
                             int64_t silence_limit_ns, int64_t now_ns) {
    int64_t active_ns = answers->latest_end_ns, newly_overdue = 0;
    struct flight *flight;
    TAILQ_FOREACH (flight, flights, place)
        active_ns = max_i64(active_ns, flight->last_ns);
    TAILQ_FOREACH (flight, flights, place) {
        int64_t silent_ns = now_ns - max_i64(flight->sent_ns, flight->last_ns);
        if (!answers->latest_id || silent_ns < OVERDUE_AFTER_NS)
            continue;
        int64_t usual_ns = patience_ns(flight, answers);
        if (!flight->is_overdue && was_overtaken(flight, answers) && silent_ns > usual_ns) {
            flight->is_overdue = true;
            newly_overdue += flight->ordinal >= 0;
        }
        if (silence_limit_ns && !flight->first_ns &&
            now_ns - max_i64(active_ns, flight->sent_ns) >
                max_i64(silence_limit_ns + generation_ns(flight, answers), usual_ns))
            flight->is_lost = true;
    }
    return newly_overdue;
}

double flights_measured_tokens_left(const struct flights *flights, const struct answers *answers) {
    double most = 0;
    const struct flight *flight;
    TAILQ_FOREACH (flight, flights, place)
        if (flight->ordinal >= 0 && !flight->is_overdue)
            most = fmax(most, flight->output_tokens - flight_tokens_made(flight, answers));
    return most;
}
