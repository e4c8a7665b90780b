/* The energy of the charged GPUs together, or of all the CPUs, over one stretch of time. */
#pragma once

#include "analysis/device_energy.h"
#include "analysis/finding.h"
#include "analysis/stats.h"
#include "analysis/throughput.h"
#include "recording/metering.h"

enum device_kind { GPUS, CPUS, DEVICE_KINDS };

struct device_share {
    struct device_name name; /* borrowed from the device */
    struct device_label label;
    struct device_energy energy;
};

struct energy {
    double seconds, joules, peak_w; /* joules is NaN unless every device's is known */
    double idle_w;
    enum device_kind kind;
    bool simulated;
    bool is_wanted; /* there are meters, so a missing figure needs explaining */
    struct device_share *devices;
    size_t device_count;
    char *doubt; /* why the joules are unknown or uncertain, or NULL */
};

void energy_init(struct energy *energy, const struct devices *devices, enum device_kind kind,
                 struct period period);
/* The same, but where no GPU is charged, `doubt` gives the metering's reason. */
void energy_init_charged(struct energy *energy, const struct devices *devices,
                         enum device_kind kind, struct period period,
                         const struct metering *metering);
/* Adds energy-uncertain and gpu-throttled where they apply. */
void energy_audit(const struct energy *energy, struct findings *findings);
/* Means over the devices. */
double energy_busy_percent(const struct energy *energy);
double energy_capped_percent(const struct energy *energy);
void energy_fini(struct energy *energy);

static inline bool energy_is_known(const struct energy *energy) {
    return energy->device_count && !isnan(energy->joules);
}

static inline double energy_mean_w(const struct energy *energy) {
    return energy->joules / energy->seconds;
}

static inline double energy_above_idle_j(const struct energy *energy) {
    return energy->joules - energy->idle_w * energy->seconds;
}

struct joules_per {
    double output_token, output_token_above_idle, total_token, request;
};

struct joules_per energy_per(const struct energy *energy, const struct work *work);

static inline enum device_kind device_kind_of(const struct device *device) {
    return device_is_from(device, SOURCE_CPU) ? CPUS : GPUS;
}
