/* Which GPUs a run is charged with. */
#pragma once

#include "analysis/device_energy.h"
#include "base/error.h"

/* `list` has indices, UUIDs or their beginnings, HOST:INDEX, or "all", with commas between. */
bool charge_named(struct devices *devices, const char *list, struct error *err);
void charge_all(struct devices *devices);

enum rise {
    RISE_CLEAR,
    RISE_IN_BURSTS,
    RISE_NONE,
    RISE_UNCLEAR,
    RISE_UNREAD,
    RISE_NOT_MEASURABLE,
    RISE_KINDS
};

/* Charges the GPUs that got busier from idle to `loaded`, if that is clear for every one. */
enum rise charge_risen(struct devices *devices, struct period loaded, bool keeps_charged);
/* Sets the device's idle power and utilisation. */
void note_idle(struct device *device, struct period idle);
size_t count_gpus(const struct devices *devices, bool only_charged);
