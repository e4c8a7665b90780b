/* Whether the server did the work that was asked for, and showed it as it went. */
#include <inttypes.h>
#include <math.h>

#include "analysis/audit.h"
#include "base/text.h"

/* An engine may overshoot by a token to finish a character, or leave its end token uncounted. */
static const double length_tolerance = 0.02, cached_tolerance = 0.01;
/* No model decodes this fast after thinking for twenty times as long. */
static const double burst_gap_ms = 0.1, burst_share_of_e2e = 0.05;
enum { FEWEST_TOKENS_FOR_BURST = 8 };

struct length_sums {
    double requests, asked, got, off;
};

struct sums {
    struct length_sums input, output;
    double prompt_tokens, may_be_cached, cached_beyond_template, hidden, held_back, streamed,
        in_one_burst;
};

static void add_length(struct length_sums *sums, int32_t asked, int32_t got) {
    if (got < 0 || asked < 0)
        return;
    sums->requests++;
    sums->asked += asked;
    sums->got += got;
    sums->off += fabs((double)got - asked);
}

static bool is_off(const struct length_sums *sums) {
    return sums->off > length_tolerance * sums->asked;
}

static void add_stream(struct sums *sums, const struct request_record *request) {
    double later_per_event = fmax(1, ratio(request->decode_tokens, request->events - 1));
    double decode_ms = ns_to_ms(request->last_ns - request->first_ns);
    sums->streamed++;
    sums->hidden += request->hidden_tokens;
    if (request->first_event_tokens > 3 * later_per_event + 1)
        sums->held_back += request->first_event_tokens - 1;
    int32_t shown = request->output_tokens - request->hidden_tokens;
    sums->in_one_burst += shown >= FEWEST_TOKENS_FOR_BURST && decode_ms < burst_gap_ms * shown &&
                          decode_ms < burst_share_of_e2e * figure_of(FIGURE_E2E, request);
}

static struct sums sum_up(const struct point_recording *point) {
    struct sums sums = {0};
    FOR_EACH_REQUEST (request, point) {
        if (!record_is_measured_ok(request))
            continue;
        add_length(&sums.input, request->asked_input_tokens, request->input_tokens);
        add_length(&sums.output, request->asked_output_tokens, request->output_tokens);
        double may_be_cached = point->shared_prompt_tokens + sharing_allowed_tokens(request);
        sums.prompt_tokens += fmax(0, request->input_tokens);
        sums.may_be_cached += may_be_cached;
        sums.cached_beyond_template += fmax(0, request->cached_tokens - may_be_cached);
        if (request->events)
            add_stream(&sums, request);
    }
    return sums;
}

static void check_lengths(struct summary *summary, const struct sums *sums) {
    const struct length_sums *input = &sums->input, *output = &sums->output;
    if (is_off(output))
        findings_add(&summary->findings, "short-outputs", WARNING,
                     "Replies averaged %s %s where %s were asked for, so this is not the workload "
                     "you named. %s",
                     text_figure(output->got / output->requests).text,
                     summary->measured.estimated ? "events" : "tokens",
                     text_figure(output->asked / output->requests).text,
                     output->got > output->asked
                         ? "The server ignores the length field: try another with --length-field."
                         : "The server may not honour ignore_eos, or has reached its context "
                           "limit: check both, or lower --output-tokens.");
    if (is_off(input))
        findings_add(&summary->findings, "input-length-off", WARNING,
                     "The server counted %s tokens a prompt where %s were asked for, off by %s on "
                     "average. Figures use its count; compare them only with runs of that length.",
                     text_figure(input->got / input->requests).text,
                     text_figure(input->asked / input->requests).text,
                     text_figure(input->off / input->requests).text);
    if (summary->measured.estimated)
        findings_add(
            &summary->findings, "tokens-estimated", WARNING,
            "%" PRId64 " of %" PRId64 " replies had no token count, so %s. Have the server, or a "
            "proxy before it, send usage.",
            summary->measured.estimated, summary->measured.ok,
            sums->streamed > 0
                ? "each event was taken for one token, which reads low if events hold several"
                : "their tokens are unknown");
}

static void check_delivery(struct summary *summary, const struct sums *sums) {
    if (sums->hidden > 0)
        findings_add(&summary->findings, "hidden-tokens", WARNING,
                     "The server counted %s reasoning tokens a reply that it never streamed. TTFT "
                     "includes the time they took, and TPOT leaves them out. Turn reasoning off, "
                     "or have it streamed.",
                     text_figure(sums->hidden / sums->streamed).text);
    else if (sums->held_back > sums->streamed)
        findings_add(&summary->findings, "hidden-tokens", WARNING,
                     "The server held back %s tokens a reply until its first event. TTFT includes "
                     "the time they took, and TPOT leaves them out. Turn its reasoning or tool "
                     "parser off, or use --api completions.",
                     text_figure(sums->held_back / sums->streamed).text);
    if (sums->in_one_burst > sums->streamed / 2)
        findings_add(
            &summary->findings, "stream-buffered", WARNING,
            "%.0f of %.0f replies came all at once at their end, so TTFT, TPOT and ITL describe a "
            "buffer, not the model. Turn buffering off in the server or in a proxy before it.",
            sums->in_one_burst, sums->streamed);
}

void audit_tokens(struct summary *summary, const struct point_recording *point) {
    struct sums sums = sum_up(point);
    check_lengths(summary, &sums);
    check_delivery(summary, &sums);
    /* Where the replies do not say, the server's metrics may. */
    if (!summary->figures[FIGURE_CACHED_TOKENS].count)
        sums.cached_beyond_template =
            summary->server_side.cache_hit_share * sums.prompt_tokens - sums.may_be_cached;
    if (sums.prompt_tokens > 0 &&
        sums.cached_beyond_template > cached_tolerance * sums.prompt_tokens)
        findings_add(&summary->findings, "cache-hits", WARNING,
                     "%s%% of the prompt tokens came from the server's prefix cache, beyond what "
                     "the workload shares, so prefill looks faster than it is. Leave out "
                     "--no-salt, or a --salt that was used before; otherwise turn the cache off.",
                     text_figure(100 * sums.cached_beyond_template / sums.prompt_tokens).text);
}
