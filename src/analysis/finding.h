/* The table of checks, and what they found. A message says what was seen, what it means and what to
 * do. docs/findings.md has each check's rule. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Each row has an id, and then the members of its struct check_spec. */
#define CHECKS(X)                                                                                 \
    X(UNKNOWN, .name = "?") /* one in a result that another version saved */                      \
    X(REQUESTS_FAILED, .name = "requests-failed")                                                 \
    X(REQUESTS_RESENT, .name = "requests-resent")                                                 \
    X(CLIENT_OVERLOADED, .name = "client-overloaded", .blames_client = true)                      \
    X(SERVER_OVERLOADED, .name = "server-overloaded")                                             \
    X(BACKLOG_REMAINED, .name = "backlog-remained")                                               \
    X(CANCEL_MISSED, .name = "cancel-missed")                                                     \
    X(CANCEL_IGNORED, .name = "cancel-ignored")                                                   \
    X(REQUESTS_STARVED, .name = "requests-starved", .flatters = "left requests waiting")          \
    X(LATENCY_SPIKE, .name = "latency-spike")                                                     \
    X(RATE_OFF, .name = "rate-off")                                                               \
    X(TOO_FEW_SESSIONS, .name = "too-few-sessions")                                               \
    X(PARTIAL, .name = "partial")                                                                 \
    X(PROFILED, .name = "profiled", .distorts = "ran under the server's profiler")                \
    X(DRIFT, .name = "drift")                                                                     \
    X(SHORT_OUTPUTS, .name = "short-outputs", .workload_field = "short_outputs")                  \
    X(NOT_JSON, .name = "not-json")                                                               \
    X(INPUT_LENGTH_OFF, .name = "input-length-off")                                               \
    X(HISTORY_UNCOUNTED, .name = "history-uncounted", .flatters = "may have had its history cut") \
    X(CONTEXT_OVERFLOWS, .name = "context-overflows")                                             \
    X(TOKENS_ESTIMATED, .name = "tokens-estimated")                                               \
    X(HIDDEN_TOKENS, .name = "hidden-tokens")                                                     \
    X(CACHE_HITS, .name = "cache-hits", .flatters = "was served from the prefix cache")           \
    X(MEDIA_REPEATED, .name = "media-repeated", .workload_field = "media_repeated")               \
    X(MEDIA_UNCOUNTED, .name = "media-uncounted", .flatters = "may have had its media dropped")   \
    X(STREAM_BUFFERED, .name = "stream-buffered")                                                 \
    X(LATE_ENDING, .name = "late-ending")                                                         \
    X(MODEL_UNLISTED, .name = "model-unlisted")                                                   \
    X(SCRAPES_STALLED_STREAMS, .name = "scrapes-stalled-streams")                                 \
    X(SERVER_LATENCY_MISMATCH, .name = "server-latency-mismatch")                                 \
    X(FOREIGN_TRAFFIC, .name = "foreign-traffic")                                                 \
    X(METRICS_INCOMPLETE, .name = "metrics-incomplete")                                           \
    X(SERVER_RESTARTED, .name = "server-restarted")                                               \
    X(SYNTHETIC_SPECULATION, .name = "synthetic-speculation")                                     \
    X(ANSWERS_CHANGED, .name = "answers-changed")                                                 \
    X(ANSWERS_WRONG_UNDER_LOAD, .name = "answers-wrong-under-load")                               \
    X(REPLICAS_DISAGREE, .name = "replicas-disagree")                                             \
    X(PHASE_METHODS_DISAGREE, .name = "phase-methods-disagree")                                   \
    X(ENERGY_UNCERTAIN, .name = "energy-uncertain")                                               \
    X(GPU_THROTTLED, .name = "gpu-throttled")

#define CHECK_ID(id, ...) CHECK_##id,
enum check { CHECKS(CHECK_ID) CHECK_COUNT };
#undef CHECK_ID

struct check_spec {
    const char *name;
    bool blames_client;   /* so the gate may leave out a repeat that it made invalid */
    const char *flatters; /* why the point looks better than its server is, or NULL */
    const char *distorts; /* why its figures say nothing of the server's usual speed, or NULL */
    /* The fingerprint key that is set when this is found, so that the run compares only with others
     * that have it. */
    const char *workload_field;
};

extern const struct check_spec check_specs[CHECK_COUNT];
enum check check_named(const char *name);

enum level { WARNING, INVALID };

struct finding {
    enum check check;
    const char *name; /* the check's, as it was saved if the check is unknown */
    enum level level;
    char *message;
};

struct findings {
    struct finding *items;
    size_t count;
};

__attribute__((format(printf, 4, 5))) void findings_raise(struct findings *findings,
                                                          enum check check, enum level level,
                                                          const char *format, ...);
/* Says of the findings from `first` on that they are about one class of a mix. */
void findings_name_class(struct findings *findings, size_t first, const char *name);
void findings_drop(struct findings *findings, enum check check);
bool findings_contain(const struct findings *findings, enum check check);
/* NULL if none is. */
const struct finding *findings_first_invalid(const struct findings *findings);
const char *level_name(enum level level);
void findings_fini(struct findings *findings);
