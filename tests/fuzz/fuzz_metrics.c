/* Prometheus pages, one after another, as an engine's metrics and as dcgm-exporter's. */
#include <stdlib.h>

#include "analysis/energy.h"
#include "telemetry/metrics_endpoint.h"
#include "telemetry/metrics_text.h"
#include "telemetry/source.h"

#include "fuzz.h"

struct meter {
    struct devices devices;
};

static struct span current_page;
static int64_t now_ns;

/* The linker takes these in place of metrics_endpoint.c and sampler.c, so no socket is opened. */

bool metrics_endpoint_open(struct metrics_endpoint *metrics,
                           const struct endpoint_settings *settings, struct error *err) {
    (void)settings, (void)err;
    metrics->shown_url = metrics->endpoint.url.authority = "exporter";
    return true;
}

bool metrics_endpoint_fetch(struct metrics_endpoint *metrics, struct span *text, int64_t *at_ns,
                            struct error *err) {
    (void)metrics, (void)err;
    *text = current_page;
    *at_ns = now_ns += NS_PER_S;
    return true;
}

void metrics_endpoint_close(struct metrics_endpoint *metrics) { (void)metrics; }

void meter_record(struct meter *meter, const struct device_name *name,
                  const struct sample *sample) {
    struct sample saved = sample_as_saved(*sample);
    struct device *device = devices_get(&meter->devices, name);
    device->charged = true;
    device_add_sample(device, &saved);
}

static void read_as_engine(struct span page, const char *model) {
    struct page_metrics metrics;
    metrics_text_read(page, model, &metrics);
    for (enum metric metric = 0; metric < METRIC_KINDS; metric++)
        REQUIRE(metrics.names[metric] ? isfinite(metrics.values[metric])
                                      : isnan(metrics.values[metric]));
}

void fuzz_one(struct span input) {
    struct error err;
    struct meter meter = {0};
    void *dcgm = dcgm_source.open("", &err);
    now_ns = 0;
    for (struct span part; span_split(&input, FUZZ_SEPARATOR, &part);) {
        char *page = fuzz_isolate(part);
        current_page = (struct span){page, part.len};
        read_as_engine(current_page, NULL);
        read_as_engine(current_page, "m");
        dcgm_source.read(dcgm, &meter, &err);
        free(page);
    }
    dcgm_source.close(dcgm);
    struct energy energy = {0};
    energy_init(&energy, &meter.devices, GPUS, (struct period){NS_PER_S, now_ns + 1});
    energy_fini(&energy);
    devices_fini(&meter.devices);
}
