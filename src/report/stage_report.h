/* What `llmdyno monitor` reports: the energy of each stage of somebody else's command. */
#pragma once

#include <jansson.h>

#include "analysis/energy.h"
#include "base/buf.h"

struct stage_energy {
    const char *name;
    double start_unix_s;
    struct energy energies[DEVICE_KINDS];
    struct findings findings;
};

struct stage_report {
    struct stage_energy *stages, total;
    size_t count;
};

json_t *stage_report_to_json(const struct stage_report *report);
void stage_report_write(const struct stage_report *report, struct buf *out);
void stage_report_fini(struct stage_report *report);
