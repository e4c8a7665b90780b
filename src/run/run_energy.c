#include "run/run_energy.h"

#define IDLE_NS (2 * NS_PER_S)

static void choose_gpus_by_processes(struct run *run) {
    if (!power_wants_processes(&run->power))
        return;
    size_t count;
    pid_t *pids = target_processes(&run->target, &count);
    power_choose_by_processes(&run->power, pids, count);
    free(pids);
}

/* Start-up is charged to the same GPUs as the load, which may be known only after a point. */
void run_energy_measure_startup(struct run *run) {
    const struct target *target = &run->target;
    struct period startup = {target->launch.started_ns, target->server.ready_ns};
    for (enum device_kind kind = 0; run->plan->command && kind < DEVICE_KINDS; kind++) {
        energy_fini(&run->result.startup[kind]);
        power_measure(&run->power, kind, startup, &run->result.startup[kind]);
    }
}

static bool check_price(const struct run *run, struct error *err) {
    const struct plan *plan = run->plan;
    return isnan(plan->gpu_hour_price) || plan->gpu_count || power_has_meters(&run->power) ||
           fail(err, "--gpu-hour-price needs the number of GPUs, and no power source shows any; "
                     "add --gpu-count");
}

bool run_energy_prepare(struct run *run, struct error *err) {
    struct target *target = &run->target;
    struct power *power = &run->power;
    if (target->server.simulated) {
        char *url = server_url_of(&target->server, "/dcgm/metrics");
        power_add_simulated(power, url);
        free(url);
    }
    if (!power_check(power, &target->waiter, err) || !check_price(run, err))
        return false;
    choose_gpus_by_processes(run);
    if (!power_has_meters(power))
        return true;
    int64_t from_ns = clock_now_ns();
    progress_activity(&target->progress, "measuring idle power");
    if (!waiter_sleep_until(&target->waiter, from_ns + IDLE_NS))
        return fail_run(err, "stopped while idle");
    power_note_idle(power, (struct period){from_ns, clock_now_ns() - power->sampler.interval_ns});
    run_energy_measure_startup(run);
    return true;
}

void run_energy_add(struct run *run, const struct point_recording *point, struct summary *summary) {
    struct power *power = &run->power;
    struct period window = {point->window_start_ns, point->window_end_ns};
    size_t gpus_before = power->announced_gpus;
    sampler_catch_up(&power->sampler, &run->target.waiter, window.to_ns);
    choose_gpus_by_processes(run);
    power_choose_by_load(power, window, false);
    if (power->announced_gpus != gpus_before && !gpus_before)
        run_energy_measure_startup(run);
    struct energy energies[DEVICE_KINDS];
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++)
        power_measure(power, kind, window, &energies[kind]);
    summary_add_energy(summary, energies, run->plan->gpu_count, run->plan->gpu_hour_price);
}
