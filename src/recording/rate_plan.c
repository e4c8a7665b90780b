#include "recording/rate_plan.h"

#include <math.h>

double segment_mean_per_s(const struct rate_segment *segment) {
    return (segment->from_per_s + segment->to_per_s) / 2;
}

double segment_peak_per_s(const struct rate_segment *segment) {
    return fmax(segment->from_per_s, segment->to_per_s);
}

/* The root of a quadratic, in the form that also holds for a flat rate. */
int64_t segment_time_of_share_ns(const struct rate_segment *segment, double share) {
    double from = segment->from_per_s, to = segment->to_per_s;
    double rate_then = sqrt((1 - share) * from * from + share * to * to);
    double part = share > 0 ? share * (from + to) / (from + rate_then) : 0;
    return min_i64(llround(part * (double)segment->duration_ns), segment->duration_ns - 1);
}

void segment_add_rates(const struct rate_segment *segment, struct buf *out) {
    buf_printf(out, "%.10g", segment->from_per_s);
    if (segment->to_per_s != segment->from_per_s)
        buf_printf(out, "-%.10g", segment->to_per_s);
}

int64_t rate_plan_start_ns(const struct rate_plan *plan, size_t index) {
    int64_t start_ns = 0;
    for (size_t i = 0; i < index; i++)
        start_ns += plan->segments[i].duration_ns;
    return start_ns;
}

static double expected_before(const struct rate_plan *plan, size_t index) {
    double expected = 0;
    for (size_t i = 0; i < index; i++)
        expected += segment_mean_per_s(&plan->segments[i]) * ns_to_s(plan->segments[i].duration_ns);
    return expected;
}

int64_t rate_plan_arrivals_before(const struct rate_plan *plan, size_t index) {
    return llround(expected_before(plan, index));
}

double rate_plan_mean_per_s(const struct rate_plan *plan) {
    return expected_before(plan, plan->count) / ns_to_s(rate_plan_duration_ns(plan));
}

double rate_plan_peak_per_s(const struct rate_plan *plan) {
    double peak = 0;
    for (size_t i = 0; i < plan->count; i++)
        peak = fmax(peak, segment_peak_per_s(&plan->segments[i]));
    return peak;
}

size_t rate_plan_find(const struct rate_plan *plan, int64_t since_ns) {
    size_t index = 0;
    for (; index < plan->count && since_ns >= plan->segments[index].duration_ns; index++)
        since_ns -= plan->segments[index].duration_ns;
    return index;
}

size_t rate_plan_segment_due(const struct rate_plan *plan, int64_t since_ns) {
    size_t index = rate_plan_find(plan, since_ns);
    return index < plan->count ? index : plan->count - 1;
}

void rate_plan_add_text(const struct rate_plan *plan, struct buf *out) {
    for (size_t i = 0; i < plan->count; i++) {
        buf_add_text(out, i ? "," : "");
        segment_add_rates(&plan->segments[i], out);
        buf_printf(out, ":%.10gs", ns_to_s(plan->segments[i].duration_ns));
    }
}
