/* Samples the power sources, off the measuring path. */
#pragma once

#include "base/ticker.h"
#include "base/waiter.h"
#include "telemetry/source.h"

struct sampler {
    uv_mutex_t lock; /* hold it to touch `devices` */
    struct devices devices;
    struct meter *meters;
    int64_t interval_ns;
};

void sampler_init(struct sampler *sampler, int64_t interval_ns);
/* Opens a source and starts sampling it. Unless `may_come_later`, a first reading has to work. */
bool sampler_add(struct sampler *sampler, const struct power_source *source, const char *address,
                 bool may_come_later, struct error *err);
/* Waits a little for every source to have given a reading. */
bool sampler_check(struct sampler *sampler, struct waiter *waiter, struct error *err);
/* Waits a little for every device to be read after `at_ns`, so that it can be interpolated. */
void sampler_catch_up(struct sampler *sampler, struct waiter *waiter, int64_t at_ns);
/* Charges the devices that these processes are on. False if they are on none that can be seen. */
bool sampler_charge_processes(struct sampler *sampler, const pid_t *pids, size_t count);
bool sampler_sees_processes(const struct sampler *sampler);
void sampler_stop(struct sampler *sampler);
void sampler_fini(struct sampler *sampler);
