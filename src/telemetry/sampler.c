#include "telemetry/sampler.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/connection.h"

#define PATIENCE_NS (3 * NS_PER_S)
#define LOOK_EVERY_NS (10 * NS_PER_MS)

struct meter {
    struct meter *next;
    struct sampler *sampler;
    const struct power_source *source;
    void *state;
    struct ticker ticker;
    /* Under the sampler's lock. */
    bool has_worked;
    struct error problem;
};

void sampler_init(struct sampler *sampler, int64_t interval_ns) {
    *sampler = (struct sampler){.interval_ns = interval_ns};
    uv_mutex_init(&sampler->lock);
}

void meter_record(struct meter *meter, const struct device_name *name,
                  const struct sample *sample) {
    struct sampler *sampler = meter->sampler;
    uv_mutex_lock(&sampler->lock);
    struct device *device = devices_get(&sampler->devices, name);
    if (!device->meter)
        device->meter = meter;
    struct sample saved = sample_as_saved(*sample);
    if (device->meter == meter)
        device_add_sample(device, &saved);
    uv_mutex_unlock(&sampler->lock);
}

/* A failed reading leaves a gap, which the analysis sees. */
static void take_reading(void *context) {
    struct meter *meter = context;
    struct error problem;
    bool ok = meter->source->read(meter->state, meter, &problem);
    uv_mutex_lock(&meter->sampler->lock);
    meter->has_worked |= ok;
    if (!ok)
        meter->problem = problem;
    uv_mutex_unlock(&meter->sampler->lock);
}

bool sampler_add(struct sampler *sampler, const struct power_source *source, const char *address,
                 bool may_come_later, struct error *err) {
    void *state = source->open(address, err);
    if (!state)
        return false;
    struct meter *meter = alloc_zeroed(1, sizeof *meter);
    *meter = (struct meter){
        .next = sampler->meters, .sampler = sampler, .source = source, .state = state};
    meter->ticker = (struct ticker){.period_ns = sampler->interval_ns,
                                    .tick = take_reading,
                                    .leave = connection_release_thread,
                                    .context = meter};
    take_reading(meter);
    *err = meter->problem;
    if ((meter->has_worked || may_come_later) && ticker_start(&meter->ticker, err)) {
        sampler->meters = meter;
        return true;
    }
    source->close(state);
    free(meter);
    return false;
}

static bool all_have_worked(struct sampler *sampler, struct error *err) {
    uv_mutex_lock(&sampler->lock);
    const struct meter *meter = sampler->meters;
    while (meter && meter->has_worked)
        meter = meter->next;
    if (meter)
        *err = meter->problem;
    uv_mutex_unlock(&sampler->lock);
    return !meter;
}

bool sampler_check(struct sampler *sampler, struct waiter *waiter, struct error *err) {
    int64_t deadline_ns = clock_now_ns() + PATIENCE_NS + sampler->interval_ns;
    while (!all_have_worked(sampler, err))
        if (clock_now_ns() > deadline_ns ||
            !waiter_sleep_until(waiter, clock_now_ns() + LOOK_EVERY_NS))
            return false;
    return true;
}

static bool has_fresh_reading(const struct device *device, int64_t at_ns) {
    size_t first = device_sample_from(device, at_ns), left = device->sample_count - first;
    /* If the counter has not moved yet, wait for up to two more readings. */
    return left > 2 ||
           (left && (!first || device->samples[first - 1].values[READING_ENERGY_J] !=
                                   device->samples[first + left - 1].values[READING_ENERGY_J]));
}

static bool all_are_fresh(struct sampler *sampler, int64_t at_ns) {
    bool fresh = true;
    uv_mutex_lock(&sampler->lock);
    for (size_t i = 0; i < sampler->devices.count; i++)
        fresh &= has_fresh_reading(&sampler->devices.items[i], at_ns);
    uv_mutex_unlock(&sampler->lock);
    return fresh;
}

void sampler_catch_up(struct sampler *sampler, struct waiter *waiter, int64_t at_ns) {
    while (!all_are_fresh(sampler, at_ns) && clock_now_ns() < at_ns + PATIENCE_NS &&
           waiter_sleep_until(waiter, clock_now_ns() + LOOK_EVERY_NS)) {
    }
}

bool sampler_sees_processes(const struct sampler *sampler) {
    const struct meter *meter = sampler->meters;
    while (meter && !meter->source->hosts_any)
        meter = meter->next;
    return meter;
}

bool sampler_charge_processes(struct sampler *sampler, const pid_t *pids, size_t count) {
    bool found = false;
    uv_mutex_lock(&sampler->lock);
    for (size_t i = 0; i < sampler->devices.count; i++) {
        struct device *device = &sampler->devices.items[i];
        const struct meter *meter = device->meter;
        if (meter->source->hosts_any &&
            meter->source->hosts_any(meter->state, device->uuid, pids, count))
            found = device->charged = true;
    }
    uv_mutex_unlock(&sampler->lock);
    return found;
}

void sampler_stop(struct sampler *sampler) {
    for (struct meter *meter = sampler->meters; meter; meter = meter->next)
        ticker_stop(&meter->ticker);
}

void sampler_fini(struct sampler *sampler) {
    sampler_stop(sampler);
    for (struct meter *meter = sampler->meters, *next; meter; meter = next) {
        next = meter->next;
        meter->source->close(meter->state);
        free(meter);
    }
    devices_fini(&sampler->devices);
    uv_mutex_destroy(&sampler->lock);
}
