#include "analysis/figures.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

const char *figure_name(enum figure figure) {
#define FIGURE_NAME(code, name) #name,
    static const char *const names[] = {FIGURES(FIGURE_NAME)};
#undef FIGURE_NAME
    return names[figure];
}

static double since_start_ms(const struct request_record *request, int64_t at_ns) {
    return at_ns ? ns_to_ms(at_ns - request->start_ns) : NAN;
}

static double known_count(int32_t count) { return count < 0 ? NAN : (double)count; }

double figure_of(enum figure figure, const struct request_record *request) {
    switch (figure) {
    case FIGURE_TTFT:
        return since_start_ms(request, request->first_ns);
    case FIGURE_TPOT:
        return ratio(ns_to_ms(request->decode_ns ? request->decode_ns
                                                 : request->last_ns - request->first_ns),
                     request->decode_tokens);
    case FIGURE_E2E:
        return since_start_ms(request, request->last_ns);
    case FIGURE_FIRST_ANSWER:
        return since_start_ms(request, request->first_answer_ns);
    case FIGURE_FIRST_BYTE:
        return since_start_ms(request, request->first_byte_ns);
    case FIGURE_LONGEST_GAP:
        return request->events > 1 ? ns_to_ms(request->longest_gap_ns) : NAN;
    case FIGURE_SEND_LAG:
        return since_start_ms(request, request->sent_ns);
    case FIGURE_SERVER_PREFILL:
        return request->timings.values[TIMING_PREFILL_MS];
    case FIGURE_SERVER_DECODE:
        return request->timings.values[TIMING_DECODE_MS];
    case FIGURE_INPUT_TOKENS:
        return known_count(request->input_tokens);
    case FIGURE_OUTPUT_TOKENS:
        return known_count(request->output_tokens);
    case FIGURE_CACHED_TOKENS:
        return known_count(request->cached_tokens);
    default:
        return NAN;
    }
}

double *figure_values_by(const struct point_recording *point, request_value *value, int which,
                         size_t stride, size_t *count) {
    double *values = resize(NULL, point->requests.count / stride + 1, sizeof *values);
    size_t seen = 0;
    *count = 0;
    FOR_EACH_REQUEST (request, point) {
        if (!record_is_measured_ok(request) || seen++ % stride)
            continue;
        values[*count] = value(request, which);
        *count += isnan(values[*count]) ? 0 : 1;
    }
    return values;
}

struct stats figure_stats_by(const struct point_recording *point, request_value *value, int which) {
    size_t count;
    double *values = figure_values_by(point, value, which, 1, &count);
    struct stats stats = stats_of(values, count);
    free(values);
    return stats;
}

static double plain_figure(const struct request_record *request, int figure) {
    return figure_of((enum figure)figure, request);
}

struct stats figure_stats(const struct point_recording *point, enum figure figure) {
    return figure_stats_by(point, plain_figure, (int)figure);
}

double *figure_values(const struct point_recording *point, enum figure figure, size_t stride,
                      size_t *count) {
    return figure_values_by(point, plain_figure, (int)figure, stride, count);
}
