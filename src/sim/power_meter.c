#include "sim/power_meter.h"

#include <math.h>

#include "base/clock.h"

#define SHORTEST_AVERAGE_NS (20 * NS_PER_MS)

static void add_series(struct buf *page, const char *name, double value) {
    buf_printf(page,
               "DCGM_FI_DEV_%s{gpu=\"0\",UUID=\"GPU-simulated\",modelName=\"Simulated "
               "GPU\",simulated=\"true\"} %.3f\n",
               name, value);
}

void power_meter_write_page(struct power_meter *meter, const struct batcher *batcher,
                            int64_t now_ns, struct buf *page) {
    struct engine_effort effort = batcher_effort(batcher, now_ns);
    double range_w = (double)(meter->peak_w - meter->idle_w);
    /* Like a real meter, it shows the mean power since the last reading. */
    if (now_ns - meter->read_ns >= SHORTEST_AVERAGE_NS) {
        double since_s = ns_to_s(now_ns - max_i64(meter->read_ns, meter->started_ns - 1));
        meter->power_w = (double)meter->idle_w +
                         range_w * (effort.full_load_s - meter->effort.full_load_s) / since_s;
        meter->busy_share = (effort.busy_s - meter->effort.busy_s) / since_s;
        meter->read_ns = now_ns;
        meter->effort = effort;
    }
    double energy_j =
        (double)meter->idle_w * ns_to_s(now_ns - meter->started_ns) + range_w * effort.full_load_s;
    buf_add_text(page, "# These figures are simulated.\n");
    add_series(page, "POWER_USAGE", fmax(0, meter->power_w));
    add_series(page, "TOTAL_ENERGY_CONSUMPTION", energy_j * 1e3);
    add_series(page, "GPU_UTIL", round(100 * fmin(fmax(meter->busy_share, 0), 1)));
}
