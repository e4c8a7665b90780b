/* The work done inside a point's window, by any request that did not fail. */
#pragma once

#include "recording/records.h"

struct work {
    double seconds, requests, input_tokens, output_tokens;
    double audio_s;
};

/* The work of one second. */
struct work work_per_s(const struct work *work);

static inline double work_total_tokens(const struct work *work) {
    return work->input_tokens + work->output_tokens;
}

/* A stream that is cut has no usage, so this may be what was asked for, or else 0. */
static inline double abandoned_input_tokens(const struct request_record *request) {
    return fmax(request->input_tokens > 0 ? request->input_tokens : request->asked_input_tokens, 0);
}

/* An unstreamed reply counts by the share of its latency that lies inside the window, or with
 * `overloaded` or in a rate plan, wholly when it ends. */
struct work work_in_window(const struct point_recording *point, bool overloaded);
typedef bool request_filter(const struct request_record *request, const void *context);
/* The same for the requests that pass `counts`. If none does, the work is 0, not unknown. */
struct work work_in_window_of(const struct point_recording *point, bool overloaded,
                              request_filter *counts, const void *context);
/* From the point's first request to its last reply, ramp and drain included. */
struct work work_in_all_stages(const struct point_recording *point);
/* Over the busiest second of the window; NaN if nothing was streamed. */
double peak_output_tokens_per_s(const struct point_recording *point);

struct concurrency {
    double mean, peak;
};

/* Requests sent and still to give their last output, within the window. */
struct concurrency concurrency_in_window(const struct point_recording *point);
/* How long streams waited, within the window, from a last output to the end of its reply. */
double idle_in_tails_s(const struct point_recording *point);

/* Of requests, or of sessions if the point has them. */
struct arrival_rates {
    double offered_per_s, achieved_per_s;
    int64_t arrived;
};

struct arrival_rates arrival_rates_of(const struct point_recording *point);

/* What a request adds to the point's output: NaN if unknown, but 0 in a class that has none. */
double output_tokens_in(const struct point_recording *point, const struct request_record *request);
