/* The formats of `llmdyno report` that are our own. Other tools' formats are in compat/. */
#pragma once

#include "report/report.h"

struct format {
    const char *name;
    void (*write)(struct reports reports, struct buf *out);
    void (*write_verbose)(struct reports reports, struct buf *out);
};

/* NULL if it is none of ours. */
const struct format *format_named(const char *name);
