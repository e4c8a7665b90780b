/* Times as logs and people write them. One without a zone is local, so TZ applies. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/buf.h"
#include "base/error.h"

/* Zeroed, it is ready. It remembers whether the day or the month comes first, and the previous
 * time, which resolves the hour that repeats when the clocks go back. */
struct timestamp_reader {
    int64_t previous_ns;
    int64_t minute, earlier_s, later_s; /* the last local minute, and what it can mean */
    enum { ORDER_UNKNOWN, DAY_FIRST, MONTH_FIRST } order;
    bool saw_local;
    bool is_utc; /* set it where a time without a zone is not this machine's */
};

enum timestamp_form { TIMESTAMP_NONE, TIMESTAMP_READ, TIMESTAMP_AMBIGUOUS };

/* Unix time in s, ms, us or ns, or a date and a time of day. `err` is set only for an ambiguous
 * one. */
enum timestamp_form timestamp_read(struct timestamp_reader *reader, struct span text,
                                   int64_t *unix_ns, struct error *err);

struct timestamp_text {
    char text[64];
};

/* "2027-01-31T14:00:00Z"; empty for what is no time. */
struct timestamp_text timestamp_utc_text(double unix_s);
/* In local time, with its zone. */
struct timestamp_text timestamp_text(int64_t unix_ns);
