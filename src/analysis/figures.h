/* The figures of one request, each defined once. NaN where a request has none. */
#pragma once

#include "analysis/stats.h"
#include "recording/records.h"

#define FIGURES(X)                       \
    X(TTFT, ttft_ms)                     \
    X(TPOT, tpot_ms)                     \
    X(E2E, e2e_ms)                       \
    X(FIRST_ANSWER, first_answer_ms)     \
    X(FIRST_BYTE, first_byte_ms)         \
    X(LONGEST_GAP, longest_gap_ms)       \
    X(SEND_LAG, send_lag_ms)             \
    X(SERVER_PREFILL, server_prefill_ms) \
    X(SERVER_DECODE, server_decode_ms)   \
    X(INPUT_TOKENS, input_tokens)        \
    X(OUTPUT_TOKENS, output_tokens)      \
    X(CACHED_TOKENS, cached_tokens)

#define FIGURE_CODE(code, name) FIGURE_##code,
enum figure { FIGURES(FIGURE_CODE) FIGURE_COUNT };
#undef FIGURE_CODE

/* Its key in result.json. */
const char *figure_name(enum figure figure);
double figure_of(enum figure figure, const struct request_record *request);

typedef double request_value(const struct request_record *request, int which);
/* Over the measured requests that succeeded and have a value. */
struct stats figure_stats_by(const struct point_recording *point, request_value *value, int which);
struct stats figure_stats(const struct point_recording *point, enum figure figure);
/* The values themselves, of every `stride`th such request. The caller frees them. */
double *figure_values_by(const struct point_recording *point, request_value *value, int which,
                         size_t stride, size_t *count);
double *figure_values(const struct point_recording *point, enum figure figure, size_t stride,
                      size_t *count);
