/* cmocka, with the headers that it needs first. */
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#undef fail /* ours; these tests use neither it nor cmocka's */
#include <cmocka.h>
#include <stdio.h>

#include "base/memory.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
#define RUN_TESTS(...)                                    \
    int main(void) {                                      \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }
#define CASE cmocka_unit_test

/* cmocka's own compares floats, and lets a NaN pass. */
#define assert_near(value, expected, tolerance)                     \
    do {                                                            \
        double seen = (value), wanted = (expected);                 \
        if (!(fabs(seen - wanted) <= (tolerance)))                  \
            fail_msg("%s is %.9g, not %.9g", #value, seen, wanted); \
    } while (0)

/* The variable raises their number, for the figures in the docs. */
static inline int trials_or(const char *variable, int usual) {
    const char *asked = getenv(variable);
    return asked ? (int)strtol(asked, NULL, 10) : usual;
}
