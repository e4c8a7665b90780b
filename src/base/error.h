/* Fallible functions return false and fill an error that names the cause and the remedy. */
#pragma once

#include <stdbool.h>

enum error_kind {
    ERROR_INPUT, /* the user can mend it by changing the command */
    ERROR_RUN,   /* the server or the machine let us down */
};

struct error {
    enum error_kind kind;
    char message[2048];
};

__attribute__((format(printf, 3, 4))) void error_set(struct error *err, enum error_kind kind,
                                                     const char *format, ...);
/* Puts "<context>: " before the message. */
__attribute__((format(printf, 2, 3))) void error_prefix(struct error *err, const char *format, ...);

static inline bool failed(void) { return false; }

/* Macros, so that the analyser sees that each one is false. */
#define fail(err, ...) (error_set(err, ERROR_INPUT, __VA_ARGS__), failed())
#define fail_run(err, ...) (error_set(err, ERROR_RUN, __VA_ARGS__), failed())
#define fail_within(err, ...) (error_prefix(err, __VA_ARGS__), failed())
