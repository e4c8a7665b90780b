/* A source of power readings. Each has a file of its own, and runs on a thread of its own. */
#pragma once

#include <sys/types.h>

#include "base/clock.h"
#include "base/error.h"
#include "recording/devices.h"

/* Utilisation, clocks and the like change slowly, and each is a trip into the driver. */
#define STATE_EVERY_NS (450 * NS_PER_MS)

struct meter;

struct power_source {
    const char *name;
    /* Returns its state, or NULL. `address` is NULL unless the source takes one. */
    void *(*open)(const char *address, struct error *err);
    /* Reads each device once, and gives the samples to meter_record. */
    bool (*read)(void *state, struct meter *meter, struct error *err);
    /* Optional, and called from another thread: whether one of these processes is on the device. */
    bool (*hosts_any)(void *state, const char *uuid, const pid_t *pids, size_t count);
    void (*close)(void *state);
};

extern const struct power_source nvml_source, amd_source, dcgm_source, rapl_source;

/* A device belongs to the first meter that reports it, so that none is counted twice. */
void meter_record(struct meter *meter, const struct device_name *name, const struct sample *sample);
