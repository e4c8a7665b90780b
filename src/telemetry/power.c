#include "telemetry/power.h"

#include "analysis/device_choice.h"
#include "base/console.h"
#include "base/json.h"

struct devices *power_lock(struct power *power) {
    uv_mutex_lock(&power->sampler.lock);
    return &power->sampler.devices;
}

void power_unlock(struct power *power) { uv_mutex_unlock(&power->sampler.lock); }

static void set_reason(struct power *power, const char *reason) {
    power->reason.len = 0;
    buf_add_text(&power->reason, reason);
}

static void add_local_gpus(struct power *power) {
    const struct power_source *const local[] = {&nvml_source, &amd_source};
    for (size_t i = 0; i < COUNT_OF(local); i++) {
        struct error why;
        if (!sampler_add(&power->sampler, local[i], NULL, false, &why))
            buf_printf(&power->reason, "%s%s",
                       power->reason.len ? "; " : "no power source: ", why.message);
    }
}

static bool is_at(const char *address, const struct url *server) {
    struct url url = {0};
    bool same =
        address && url_parse(&url, address, &(struct error){0}) && server &&
        url.port == server->port &&
        (!strcmp(url.host, server->host) || (url_is_loopback(&url) && url_is_loopback(server)));
    url_fini(&url);
    return same;
}

static bool add_asked(struct power *power, const struct power_request *asked,
                      const struct url *launched, struct error *err) {
    return sampler_add(&power->sampler, asked->kind, asked->address,
                       is_at(asked->address, launched), err) ||
           fail_within(err, "--power %s failed; mend it, or use --power none", asked->kind->name);
}

static void announce(struct power *power, const struct devices *devices) {
    size_t charged = count_gpus(devices, true);
    if (charged == power->announced_gpus)
        return;
    power->announced_gpus = charged;
    struct buf names = {0};
    for (size_t i = 0; i < devices->count; i++)
        if (devices->items[i].charged && device_kind_of(&devices->items[i]) == GPUS)
            buf_printf(&names, "%s%s", names.len ? ", " : "",
                       device_label(&devices->items[i]).text);
    console_progress("energy is that of %s (%zu of %zu): %s", buf_text(&names), charged,
                     count_gpus(devices, false), power->chosen_by);
    buf_fini(&names);
}

static bool apply_named(struct power *power, struct error *err) {
    if (!power->options->gpus)
        return true;
    struct devices *devices = power_lock(power);
    bool ok = charge_named(devices, power->options->gpus, err);
    power->chosen_by = "named by --gpus";
    power->choice_is_final = true;
    if (ok)
        announce(power, devices);
    power_unlock(power);
    return ok;
}

bool power_start(struct power *power, const struct power_options *options,
                 const struct url *launched, bool has_other_nodes, struct error *err) {
    *power = (struct power){.options = options, .has_other_nodes = has_other_nodes};
    sampler_init(&power->sampler, options->interval_ns);
    bool all_up = !has_other_nodes;
    /* Parsing a URL can add a secret, which must not happen while a meter's thread reads them. */
    for (size_t i = 0; i < options->sources.count; i++)
        all_up &= !is_at(options->sources.items[i].address, launched);
    for (size_t i = 0; i < options->sources.count; i++)
        if (!add_asked(power, &options->sources.items[i], launched, err))
            return false;
    if (options->sources.is_auto)
        add_local_gpus(power);
    else
        set_reason(power, options->sources.count ? "no GPU source was asked for" : "--power none");
    return !all_up || apply_named(power, err);
}

bool power_start_on_node(struct power *power, const struct power_options *options, bool meters_it,
                         struct error *err) {
    *power = (struct power){.options = options};
    sampler_init(&power->sampler, options->interval_ns);
    for (size_t i = 0; meters_it && i < options->sources.count; i++)
        if (!options->sources.items[i].address &&
            !add_asked(power, &options->sources.items[i], NULL, err))
            return false;
    if (meters_it && options->sources.is_auto)
        add_local_gpus(power);
    return true;
}

void power_add_simulated(struct power *power, const char *server_url) {
    if (!power->options->sources.is_auto || power->choice_is_final)
        return;
    sampler_add(&power->sampler, &dcgm_source, server_url, false, &(struct error){0});
    struct devices *devices = power_lock(power);
    for (size_t i = 0; i < devices->count; i++)
        devices->items[i].charged = device_is_from(&devices->items[i], SOURCE_SIMULATED);
    power->chosen_by = "the simulated engine's own";
    power->choice_is_final = true;
    announce(power, devices);
    power_unlock(power);
}

bool power_check(struct power *power, struct waiter *waiter, struct error *err) {
    if (!sampler_check(&power->sampler, waiter, err))
        return fail_within(err, "--power failed; mend it, or use --power none");
    struct devices *devices = power_lock(power);

    if (!power->options->gpus && !power->options->sources.is_auto &&
        count_gpus(devices, false) == 1) {
        charge_all(devices);
        power->chosen_by = "the only one that --power names";
        power->choice_is_final = true;
        announce(power, devices);
    }
    power_unlock(power);
    return apply_named(power, err);
}

bool power_has_meters(const struct power *power) {
    return power->sampler.meters || power->sampler.devices.count;
}

bool power_wants_processes(const struct power *power) {
    return !power->has_other_nodes && sampler_sees_processes(&power->sampler) &&
           (!power->choice_is_final || power->by_processes);
}

void power_choose_by_processes(struct power *power, const pid_t *pids, size_t count) {
    if (!sampler_charge_processes(&power->sampler, pids, count))
        return;
    power->chosen_by = "its processes are there";
    power->choice_is_final = power->by_processes = true;
    announce(power, power_lock(power));
    power_unlock(power);
}

void power_choose_by_load(struct power *power, struct period loaded, bool keeps_charged) {
    static const char *const reasons[RISE_KINDS] = {
        [RISE_NONE] =
            "no GPU got busier under the load; if the server is on one, name it with --gpus",
        [RISE_UNCLEAR] =
            "it is unclear which GPUs the load made busier; name the server's with --gpus",
        [RISE_UNREAD] = ("a GPU had too few fresh readings to tell whether the server uses it; "
                         "name the server's with --gpus, and start any dcgm-exporter with -c 100"),
        [RISE_NOT_MEASURABLE] =
            "the source does not show which GPUs got busier; name the server's with --gpus"};
    struct devices *devices = power_lock(power);
    if (!power->choice_is_final && count_gpus(devices, false)) {
        enum rise rise = charge_risen(devices, loaded, keeps_charged);
        /* A load too light to show anywhere leaves an earlier choice standing. */
        power->is_unclear = rise != RISE_CLEAR && rise != RISE_NONE;
        if (rise == RISE_CLEAR) {
            power->chosen_by = "got busier under the load";
            announce(power, devices);
        } else {
            set_reason(power, reasons[rise]);
        }
    }
    power_unlock(power);
}

void power_choose_all_if_none(struct power *power) {
    struct devices *devices = power_lock(power);
    power->is_unclear = false;
    if (!count_gpus(devices, true) && count_gpus(devices, false)) {
        charge_all(devices);
        power->chosen_by = "all of them, since nothing shows which were used; --gpus picks";
        announce(power, devices);
    }
    power_unlock(power);
}

void power_note_idle(struct power *power, struct period idle) {
    struct devices *devices = power_lock(power);
    for (struct device *device = devices->items; device < devices->items + devices->count;
         device++) {
        note_idle(device, idle);
        device->idle_w = round(device->idle_w * 1e3) / 1e3; /* to the precision that is saved */
    }
    power_unlock(power);
}

struct metering power_metering(struct power *power) {
    const struct devices *devices = power_lock(power);
    struct metering metering = {.had_gpus = count_gpus(devices, false)};
    for (const struct device *device = devices->items; device < devices->items + devices->count;
         device++)
        APPEND(metering.devices, metering.count) = (struct metered_device){
            copy_text(device->uuid), device->idle_w,
            device->charged && device_kind_of(device) == GPUS && !power->is_unclear};
    power_unlock(power);
    if (!metering_charges_any(&metering))
        metering.reason = copy_text(buf_text(&power->reason));
    return metering;
}

struct devices power_copy_devices(struct power *power) {
    struct devices copy = devices_copy(power_lock(power), false, NEVER_NS);
    power_unlock(power);
    return copy;
}

struct devices power_take_unsaved(struct power *power, int64_t until_ns) {
    struct devices *devices = power_lock(power);
    struct devices copy = devices_copy(devices, true, until_ns);
    for (size_t i = 0; i < devices->count; i++)
        devices->items[i].saved_count += copy.items[i].sample_count;
    power_unlock(power);
    return copy;
}

void power_forget(struct power *power, int64_t before_ns) {
    devices_forget(power_lock(power), before_ns);
    power_unlock(power);
}

void power_fini(struct power *power) {
    if (power->options)
        sampler_fini(&power->sampler);
    buf_fini(&power->reason);
}
