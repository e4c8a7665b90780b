#include "analysis/audit.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"

#define MORE_SOCKETS \
    "Raise ulimit -n, widen net.ipv4.ip_local_port_range, lower the load, or use more machines."

static const char *remedy_for(enum outcome outcome, bool is_allowed) {
    switch (outcome) {
    case OUTCOME_CLIENT:
        return "This machine ran out of descriptors or ports. " MORE_SOCKETS;
    case OUTCOME_TIMEOUT:
    case OUTCOME_STALLED:
        return "Look at the server's log, or raise that limit if the server is just slow.";
    default:
        return is_allowed ? "Look at the server's log, or lower the load."
                          : "Look at the server's log, lower the load, or allow some with "
                            "--max-error-rate.";
    }
}

static void check_failures(struct summary *summary, const struct point_rules *limits) {
    const struct request_counts *measured = &summary->measured, *others = &summary->unmeasured;
    if (summary->ending == ENDING_SERVER_LOST) {
        findings_add(&summary->findings, "requests-failed", INVALID,
                     "The server was lost during this point, and %" PRId64 " of %" PRId64
                     " requests failed, so its figures are partial. Look at the server's log.",
                     measured->failed + others->failed, measured->sent + others->sent);
        return;
    }
    if (summary->ending == ENDING_OUT_OF_SOCKETS) {
        const char *cause = summary->failures[OUTCOME_CLIENT].message;
        findings_add(&summary->findings, "requests-failed", INVALID,
                     "This machine ran out of descriptors or ports (%s), so the server did not get "
                     "the load and the point was ended early. " MORE_SOCKETS,
                     cause ? cause : "no reason given");
        return;
    }
    if (!measured->failed && !others->failed)
        return;
    enum outcome commonest = OUTCOME_OK;
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        if (summary->failures[outcome].count > summary->failures[commonest].count)
            commonest = outcome;
    const char *message = summary->failures[commonest].message;
    const struct request_counts *counts = measured->failed ? measured : others;
    double rate = (double)counts->failed / (double)counts->sent;
    bool invalid = measured->failed && (rate > limits->max_error_rate || !measured->ok);
    findings_add(&summary->findings, "requests-failed", invalid ? INVALID : WARNING,
                 "%" PRId64 " of %" PRId64 " %s requests failed (%s%%), most often as %s: \"%s\". "
                 "Failures are left out of latency and throughput. %s",
                 counts->failed, counts->sent,
                 measured->failed ? "measured" : "warm-up and cool-down",
                 text_figure(100 * rate).text, outcome_name(commonest), message ? message : "",
                 remedy_for(commonest, !invalid || !measured->ok));
}

static void check_overload(struct summary *summary) {
    char consequence[120] = "The latencies depend on how long the point ran";
    if (summary->ending == ENDING_OVERLOADED)
        snprintf(consequence, sizeof consequence,
                 "The point was ended early and %" PRId64
                 " requests were cancelled, so the latencies are lower bounds",
                 summary->measured.cancelled + summary->unmeasured.cancelled);
    bool capped =
        summary->spec.max_concurrency && summary->concurrency.peak >= summary->spec.max_concurrency;
    findings_add(&summary->findings, "server-overloaded", WARNING,
                 "%s requests a second were offered and %s finished, so the backlog kept growing. "
                 "%s. Lower --rate%s.",
                 text_figure(summary->rates.offered_per_s).text,
                 text_figure(summary->rates.achieved_per_s).text, consequence,
                 capped ? ", or raise --max-concurrency, which was reached" : "");
}

static void check_drift(struct summary *summary) {
    /* With fewer, one burst of arrivals fills a fifth of the window and looks like a step. */
    enum { FEWEST_AT_RANDOM = 250 };
    double from_ms, to_ms;
    if ((point_spec_is_random(&summary->spec) && summary->measured.ok < FEWEST_AT_RANDOM) ||
        !trend_drifts(&summary->trend, &from_ms, &to_ms))
        return;
    findings_add(
        &summary->findings, "drift", WARNING,
        "Mean E2E went from %s ms to %s ms within the window, so the figures mix two states. %s",
        text_figure(from_ms).text, text_figure(to_ms).text,
        to_ms < from_ms ? "The server was still warming up: raise --warmup."
                        : "Look for throttling, a filling cache or other load, and measure for "
                          "longer with --duration.");
}

void audit(struct summary *summary, const struct point_recording *point,
           const struct point_rules *limits) {
    check_failures(summary, limits);
    if (summary->ending >= ENDING_OUT_OF_SOCKETS)
        return;
    bool ours = audit_client(summary, point);
    /* A client that falls behind looks just like a server that does. */
    if (summary->overloaded && !ours)
        check_overload(summary);
    else if (!ours && summary->spec.kind != LOAD_TRACE &&
             summary->spec.turns <= 1) /* those vary on purpose */
        check_drift(summary);
    audit_tokens(summary, point);
    audit_server(summary);
}
