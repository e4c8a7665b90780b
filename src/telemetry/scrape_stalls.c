#include "telemetry/scrape_stalls.h"

#include "base/clock.h"

bool scrape_stalls_add(struct scrape_stalls *stalls, struct scrape_gaps gaps) {
    int64_t excess_ns = gaps.longest_during_ns - gaps.longest_before_ns;
    if (!gaps.longest_before_ns)
        return false;
    /* A long prefill also makes a long gap and a slow scrape, but that gap outlasts the scrape. */
    bool lines_up = excess_ns > gaps.longest_before_ns / 8 + NS_PER_MS &&
                    gaps.scrape_ns > excess_ns / 2 &&
                    gaps.longest_during_ns < gaps.scrape_ns + 3 * gaps.usual_ns / 2 + 5 * NS_PER_MS;
    stalls->judged++;
    stalls->stalled += lines_up;
    return lines_up;
}

bool scrape_stalls_are_proven(const struct scrape_stalls *stalls) {
    return stalls->stalled >= 2 && 2 * stalls->stalled >= stalls->judged;
}
