/* How a request ended. A failed request is data, not an error of ours. */
#pragma once

#include <stdbool.h>

#define OUTCOMES(X)                 \
    X(OK, "ok")                     \
    X(CANCELLED, "cancelled")       \
    X(CLIENT, "client")             \
    X(CONNECT, "connect")           \
    X(TLS, "tls")                   \
    X(RESET, "reset")               \
    X(TIMEOUT, "timeout")           \
    X(STALLED, "stalled")           \
    X(HTTP, "http")                 \
    X(REFUSED, "refused")           \
    X(SERVER_ERROR, "server-error") \
    X(MALFORMED, "malformed")       \
    X(TOO_LARGE, "too-large")       \
    X(TRUNCATED, "truncated")       \
    X(EMPTY, "empty")               \
    X(ABANDONED, "abandoned") /* by --cancel */

#define OUTCOME_CODE(code, name) OUTCOME_##code,
enum outcome { OUTCOMES(OUTCOME_CODE) OUTCOME_COUNT };
#undef OUTCOME_CODE

static inline const char *outcome_name(enum outcome outcome) {
#define OUTCOME_NAME(code, name) name,
    static const char *const names[] = {OUTCOMES(OUTCOME_NAME)};
#undef OUTCOME_NAME
    return names[outcome];
}

static inline bool outcome_is_failure(enum outcome outcome) {
    return outcome != OUTCOME_OK && outcome != OUTCOME_CANCELLED && outcome != OUTCOME_ABANDONED;
}
