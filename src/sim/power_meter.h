/* A simulated GPU's meter, as dcgm-exporter would show it. */
#pragma once

#include "base/buf.h"
#include "sim/batcher.h"

struct power_meter {
    int64_t idle_w, peak_w;
    int64_t started_ns, read_ns;
    struct engine_effort effort; /* at the last reading */
    double power_w, busy_share;
};

void power_meter_write_page(struct power_meter *meter, const struct batcher *batcher,
                            int64_t now_ns, struct buf *page);
