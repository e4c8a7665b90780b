#include "monitor/monitor.h"

#include <unistd.h>

#include "base/console.h"
#include "base/json.h"
#include "net/connection.h"
#include "server/process_tree.h"
#include "store/devices_json.h"
#include "store/marks_file.h"
#include "store/telemetry_file.h"
#include "telemetry/host.h"

#define SAVE_EVERY_NS (2 * NS_PER_S)

static void on_exit_of_child(uv_process_t *child, int64_t status, int signal) {
    struct monitor *monitor = child->data;
    monitor->ended = true;
    monitor->ended_ns = clock_now_ns();
    monitor->exit_status = signal ? 128 + signal : (int)status;
}

static bool start_child(struct monitor *monitor, struct error *err) {
    char *const *command = monitor->plan->launch.command;
    char *relative = folder_file(&monitor->folder, MARKS_FILE);
    bool ok = folder_append(&monitor->folder, MARKS_FILE, span_of(""), err);
    char *marks_path = ok ? realpath(relative, NULL) : NULL; /* the command may change folder */
    char **environment = NULL;
    size_t count = 0;
    APPEND(environment, count) =
        format_text(MARKS_VARIABLE "=%s", marks_path ? marks_path : relative);
    for (char **entry = environ; *entry; entry++)
        if (!span_starts(span_of(*entry), MARKS_VARIABLE "="))
            APPEND(environment, count) = *entry;
    APPEND(environment, count) = NULL;
    uv_stdio_container_t files[] = {
        {UV_INHERIT_FD, {.fd = 0}}, {UV_INHERIT_FD, {.fd = 1}}, {UV_INHERIT_FD, {.fd = 2}}};
    uv_process_options_t options = {
        on_exit_of_child, command[0], (char **)command, environment, .stdio_count = COUNT_OF(files),
        .stdio = files};
    stage_marks_add(&monitor->marks, clock_now_ns(), NO_POINT, "start");
    monitor->child.data = monitor;
    int code = ok ? uv_spawn(&monitor->waiter.loop, &monitor->child, &options) : 0;
    if (code) {
        unlink(relative);
        ok = fail(err, "cannot start '%s': %s; check the command after --", command[0],
                  strerror(-code));
    }
    free(environment[0]);
    free(environment);
    free(marks_path);
    free(relative);
    return ok;
}

static void pass_signal_on(struct monitor *monitor) {
    /* The terminal has already sent Ctrl-C to the command, which may take a second one as an order
     * to quit at once. */
    bool from_terminal =
        tcgetpgrp(STDIN_FILENO) == getpgrp() || tcgetpgrp(STDERR_FILENO) == getpgrp();
    if (monitor->waiter.signal != SIGINT || !from_terminal)
        uv_process_kill(&monitor->child, monitor->waiter.signal);
    monitor->waiter.halted = false;
    monitor->waiter.signal = 0;
}

static void watch_child(struct monitor *monitor) {
    for (int64_t pause_ns = SAVE_EVERY_NS / 8;
         !waiter_wait(&monitor->waiter, &monitor->ended, clock_now_ns() + pause_ns);
         pause_ns = min_i64(2 * pause_ns, SAVE_EVERY_NS)) {
        if (monitor->waiter.signal)
            pass_signal_on(monitor);
        if (power_wants_processes(&monitor->power)) {
            size_t count;
            pid_t *pids = process_tree_list(getpid(), &count);
            power_choose_by_processes(&monitor->power, pids, count);
            free(pids);
        }
        /* Stay behind the clock, since a mark is timed a moment before it is written. A write that
         * fails here must not stop the command; the last one reports it. */
        marks_file_read(&monitor->folder, &monitor->marks_offset, &monitor->marks);
        telemetry_file_append(&monitor->folder,
                              power_take_unsaved(&monitor->power, clock_now_ns() - NS_PER_S),
                              &monitor->marks, &monitor->lost_rows);
    }
    marks_file_read(&monitor->folder, &monitor->marks_offset, &monitor->marks);
}

static struct period period_of(const struct monitor *monitor, size_t stage) {
    const struct stage_marks *marks = &monitor->marks;
    return (struct period){marks->items[stage].at_ns, marks->items[stage + 1].at_ns};
}

static struct stage_energy measure(struct monitor *monitor, const char *name,
                                   struct period period) {
    struct stage_energy stage = {name, ns_to_s(folder_unix_ns(&monitor->folder, period.from_ns)),
                                 .findings = {0}};
    for (enum device_kind kind = 0; kind < DEVICE_KINDS; kind++) {
        struct metering metering = power_metering(&monitor->power);
        energy_init_charged(&stage.energies[kind], &monitor->power.sampler.devices, kind, period,
                            &metering);
        metering_fini(&metering);
        energy_audit(&stage.energies[kind], &stage.findings);
    }
    return stage;
}

/* The meters have stopped, so their devices need no lock. */
static void summarise(struct monitor *monitor) {
    struct stage_report *report = &monitor->report;
    size_t stages = monitor->marks.count;
    stage_marks_add(&monitor->marks, monitor->ended_ns, NO_POINT, "exit");
    for (size_t i = 0; i < stages; i++)
        power_choose_by_load(&monitor->power, period_of(monitor, i), true);
    power_choose_all_if_none(&monitor->power);
    /* A script that opens with a mark has no stage before it. */
    struct period opening = period_of(monitor, 0);
    bool skips_opening = stages > 1 && opening.to_ns - opening.from_ns < NS_PER_S / 2;
    for (size_t i = skips_opening; i < stages; i++)
        APPEND(report->stages, report->count) =
            measure(monitor, monitor->marks.items[i].stage, period_of(monitor, i));
    report->total = measure(monitor, "total", (struct period){opening.from_ns, monitor->ended_ns});
    monitor->result = OBJECT_OF(
        {"format", json_integer(RECORDING_FORMAT)}, {"llmdyno", json_string(LLMDYNO_VERSION)},
        {"exit_status", json_integer(monitor->exit_status)}, {"plan", plan_to_json(monitor->plan)},
        {"host", host_to_json()},
        {"power", devices_to_json(&monitor->power.sampler.devices, monitor->power.chosen_by)});
    json_object_update_new(monitor->result, stage_report_to_json(report));
}

/* The command may have written a result.json of its own into the folder. */
static bool save_result(const struct monitor *monitor, struct error *err) {
    const struct folder *folder = &monitor->folder;
    if (!folder_has(folder, RESULT_FILE))
        return folder_save_result(folder, json_incref(monitor->result), err);
    struct buf text = {0};
    char *name = format_text("llmdyno-result-%d.json", getpid());
    json_add_document(&text, json_incref(monitor->result));
    console_say("the command wrote a result.json in %s, so ours is %s", folder->path, name);
    bool ok = folder_replace(folder, name, &text, err);
    free(name);
    return ok;
}

bool monitor_execute(struct monitor *monitor, const struct plan *plan, struct error *err) {
    *monitor = (struct monitor){.plan = plan};
    struct power *power = &monitor->power;
    monitor->has_waiter = waiter_init(&monitor->waiter, err);
    if (!monitor->has_waiter || !folder_open(&monitor->folder, plan->out, false, err) ||
        !power_start(power, &plan->power, NULL, false, err) ||
        !power_check(power, &monitor->waiter, err))
        return false;
    sampler_catch_up(&power->sampler, &monitor->waiter, clock_now_ns());
    power_note_idle(power, (struct period){clock_now_ns(), clock_now_ns()});
    waiter_catch_signals(&monitor->waiter);
    monitor->ran = start_child(monitor, err);
    if (!monitor->ran)
        return false;
    watch_child(monitor);
    sampler_catch_up(&power->sampler, &monitor->waiter, monitor->ended_ns);
    sampler_stop(&power->sampler);
    summarise(monitor);
    if (!save_result(monitor, err) ||
        !telemetry_file_append(&monitor->folder, power_take_unsaved(power, NEVER_NS),
                               &monitor->marks, err))
        return false;
    *err = monitor->lost_rows;
    return !*err->message;
}

void monitor_fini(struct monitor *monitor) {
    stage_report_fini(&monitor->report);
    json_decref(monitor->result);
    power_fini(&monitor->power);
    free(monitor->marks.items);
    folder_close(&monitor->folder);
    if (monitor->has_waiter)
        waiter_fini(&monitor->waiter);
    connection_release_thread();
}
