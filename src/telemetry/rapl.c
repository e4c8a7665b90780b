/* CPU packages and their memory, through the kernel's power-capping counters. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "telemetry/source.h"
#include "telemetry/sysfs.h"

/* A falling counter has wrapped, unless that implies more watts than this: then it was reset. */
static const double most_w = 2000;

struct zone {
    char *folder, name[96];
    double range_uj, wrapped_uj, last_uj;
    int64_t last_ns;
};

struct rapl {
    struct zone *zones;
    size_t count;
};

static void close_rapl(void *state) {
    struct rapl *rapl = state;
    for (size_t i = 0; i < rapl->count; i++)
        free(rapl->zones[i].folder);
    free(rapl->zones);
    free(rapl);
}

/* "core" and "uncore" are parts of a package, and "psys" includes it. Memory is outside it. */
static void consider_zone(struct rapl *rapl, const char *folder) {
    char kind[32];
    sysfs_text(folder, "name", kind, sizeof kind);
    if (!span_starts(span_of(kind), "package") && strcmp(kind, "dram") != 0)
        return;
    struct zone zone = {copy_text(folder), .range_uj = sysfs_number(folder, "max_energy_range_uj")};
    snprintf(zone.name, sizeof zone.name, "%.60s/%s", strrchr(folder, '/') + 1, kind);
    APPEND(rapl->zones, rapl->count) = zone;
}

static void *open_rapl(const char *address, struct error *err) {
    (void)address;
    struct rapl *rapl = alloc_zeroed(1, sizeof *rapl);
    glob_t found = sysfs_find("class/powercap/intel-rapl:*");
    for (size_t i = 0; i < found.gl_pathc; i++)
        consider_zone(rapl, found.gl_pathv[i]);
    globfree(&found);
    char text[32];
    if (!rapl->count)
        error_set(err, ERROR_INPUT,
                  "this machine has no RAPL counters; most virtual machines have none");
    else if (!sysfs_text(rapl->zones[0].folder, "energy_uj", text, sizeof text))
        error_set(err, ERROR_INPUT,
                  "cannot read %s/energy_uj (%s); only root may, unless it is made readable",
                  rapl->zones[0].folder, strerror(errno));
    else
        return rapl;
    close_rapl(rapl);
    return NULL;
}

static bool read_rapl(void *state, struct meter *meter, struct error *err) {
    (void)err;
    struct rapl *rapl = state;
    for (struct zone *zone = rapl->zones; zone < rapl->zones + rapl->count; zone++) {
        double energy_uj = sysfs_number(zone->folder, "energy_uj");
        struct sample sample = sample_with_nothing(clock_now_ns());
        double most_uj = most_w * 1e6 * fmax(ns_to_s(sample.at_ns - zone->last_ns), 0.1);
        if (energy_uj < zone->last_uj && energy_uj + zone->range_uj - zone->last_uj < most_uj)
            zone->wrapped_uj += zone->range_uj;
        if (!isnan(energy_uj)) {
            zone->last_uj = energy_uj;
            zone->last_ns = sample.at_ns;
        }
        sample.values[READING_ENERGY_J] = (zone->wrapped_uj + energy_uj) / 1e6;
        meter_record(meter, &(struct device_name){zone->name, SOURCE_CPU, .index = -1}, &sample);
    }
    return true;
}

const struct power_source rapl_source = {
    .name = SOURCE_CPU, .open = open_rapl, .read = read_rapl, .close = close_rapl};
