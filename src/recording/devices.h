/* What the power meters recorded: a series of samples for each device. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each with its column in telemetry.csv. The energy counter's origin is arbitrary. */
#define READINGS(X)                               \
    X(POWER_W, "power_w")                         \
    X(ENERGY_J, "energy_j")                       \
    X(UTILIZATION_PERCENT, "utilization_percent") \
    X(MEMORY_MIB, "memory_used_mib")              \
    X(CLOCK_MHZ, "sm_clock_mhz")                  \
    X(TEMPERATURE_C, "temperature_c")             \
    X(THROTTLE_BITS, "throttle_reasons")

#define READING_CODE(code, name) READING_##code,
enum reading { READINGS(READING_CODE) READING_COUNT };
#undef READING_CODE

/* NVML's bits, which DCGM and nvidia-smi pass on. */
enum throttle_bit {
    THROTTLE_POWER_CAP = 0x4,
    THROTTLE_HARDWARE = 0x8,
    THROTTLE_SOFTWARE_THERMAL = 0x20,
    THROTTLE_HARDWARE_THERMAL = 0x40,
    THROTTLE_POWER_BRAKE = 0x80,
};

/* No device draws this. A reading above it marks a missing value, and a counter has jumped. */
#define IMPOSSIBLE_W 20000

struct sample {
    int64_t at_ns;
    double values[READING_COUNT]; /* NaN if missing */
};

/* The names of the sources that change how a device's readings are taken. */
#define SOURCE_CPU "rapl"
#define SOURCE_RELAYED "dcgm"
#define SOURCE_SIMULATED "simulated"

struct device_name {
    const char *uuid, *source;
    const char *model, *host; /* may be NULL */
    int index;                /* as the vendor's tool shows it, or -1 */
};

struct device {
    char *uuid, *source, *model, *host;
    int index;
    bool charged;                /* to the run */
    double idle_w, idle_percent; /* its power and utilisation before the load, or NaN */
    const void *meter;           /* that reads it */
    struct sample *samples;      /* in time order */
    size_t sample_count, sample_room, saved_count;
};

struct devices {
    struct device *items;
    size_t count;
};

const char *reading_name(enum reading reading);
struct sample sample_with_nothing(int64_t at_ns);

/* Whether energy is worked out from it. */
static inline bool reading_is_meter(enum reading reading) {
    return reading == READING_POWER_W || reading == READING_ENERGY_J;
}

/* How many decimals telemetry.csv keeps of a reading. */
static inline int reading_decimals(enum reading reading) {
    return reading_is_meter(reading) ? 3 : 0;
}
/* As it will be saved, so that a saved run gives the same figures. */
struct sample sample_as_saved(struct sample sample);

static inline bool sample_has_meter(const struct sample *sample) {
    return !isnan(sample->values[READING_POWER_W]) || !isnan(sample->values[READING_ENERGY_J]);
}

/* Finds the device by its UUID, or adds it. Adding one moves the others. */
struct device *devices_get(struct devices *devices, const struct device_name *name);
/* With the samples before `until_ns`, or only the unsaved ones among those. */
struct devices devices_copy(const struct devices *devices, bool only_unsaved, int64_t until_ns);
/* Frees samples that are saved and older than `before_ns`. */
void devices_forget(struct devices *devices, int64_t before_ns);
void devices_fini(struct devices *devices);

void device_add_sample(struct device *device, const struct sample *sample);
/* The index of the first sample at or after `at_ns`. */
size_t device_sample_from(const struct device *device, int64_t at_ns);
/* Borrows from the device. */
struct device_name device_name_of(const struct device *device);
bool device_is_from(const struct device *device, const char *source);
/* Its index if it has one, else its UUID: "GPU 3", "GPU 0 on node2". */
struct device_label {
    char text[160];
};
struct device_label device_label(const struct device *device);
