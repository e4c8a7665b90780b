#include "run/saving.h"

#include "base/console.h"
#include "base/json.h"
#include "plan/saved_command.h"
#include "report/page.h"
#include "run/host.h"
#include "run/resume.h"
#include "run/run_workload.h"

bool run_save_telemetry(struct run *run, struct error *err) {
    return power_save(&run->power, &run->folder, &run->marks, clock_now_ns(), err);
}

static json_t *command_line_to_json(const struct run *run) {
    struct buf line = {0};
    plan_add_command_line(run->plan, json_text_at(run->result.plan, "url"), &line);
    json_t *json = text_to_json(buf_text(&line));
    buf_fini(&line);
    return json;
}

static json_t *about_to_json(const struct run *run) {
    const struct plan *plan = run->plan;
    const struct url *url = &run->target.server.endpoint.url;
    json_t *workload = run_workload_fingerprint(run), *platform = text_to_json(plan->gate.platform);
    if (run->power.plan) {
        struct hardware hardware = hardware_of(
            &run->result, plan->launch.command || url_is_loopback(url), plan->power.sources.count);
        json_object_set_new(workload, "hardware", text_to_json(hardware.name));
        if (!plan->gate.platform)
            platform = text_to_json(hardware.platform);
    }
    return OBJECT_OF({"case", text_to_json(plan->name)}, {"cases", json_deep_copy(plan->all_names)},
                     {"command_line", command_line_to_json(run)}, {"urls", json_incref(run->urls)},
                     {"ranks", json_integer(run->cluster ? run->cluster->size : 1)},
                     {"launches", json_incref(run->launches)},
                     {"resumes", run->resumes ? json_incref(run->resumes) : json_null()},
                     {"platform", platform}, {"workload", workload},
                     {"data", run_workload_data_to_json(run)});
}

static json_t *joined(const json_t *texts) {
    struct buf text = {0};
    for (size_t i = 0; i < json_array_size(texts); i++)
        buf_printf(&text, "%s%s", i ? "," : "", json_string_value(json_array_get(texts, i)));
    json_t *json = json_string(buf_text(&text));
    buf_fini(&text);
    return json;
}

void run_begin_result(struct run *run) {
    const struct plan *plan = run->plan;
    run->result = (struct result){.plan = plan_to_json(plan),
                                  .host = host_to_json(),
                                  .rules = {plan->rules.max_error_rate, plan->rules.slo,
                                            plan->rules.gpu_count, plan->rules.gpu_hour_price,
                                            plan->rules.attainment},
                                  .profiles_phases = plan->table == &phases_options};
    run->urls = json_array();
    for (size_t i = 0; i < plan->server.urls.count; i++) {
        char *shown = url_without_credentials(plan->server.urls.items[i]);
        json_array_append_new(run->urls, text_to_json(shown));
        free(shown);
    }
    json_object_set_new(run->result.plan, "url", joined(run->urls));
    run->result.about = about_to_json(run);
}

static void replace(json_t **kept, json_t *fresh) {
    json_decref(*kept);
    *kept = fresh;
}

/* A run may be resumed on other GPUs, and its earlier samples are read by these names. */
static void add_earlier_devices(json_t *power, const json_t *earlier) {
    json_t *devices = json_object_get(power, "devices"), *device;
    size_t index;
    json_array_foreach (earlier, index, device) {
        bool is_new = true;
        for (size_t i = 0; i < json_array_size(devices); i++)
            is_new &=
                !json_equal(json_at(json_array_get(devices, i), "uuid"), json_at(device, "uuid"));
        if (is_new) {
            json_t *copy = json_copy(device);
            json_object_set(copy, "charged", json_false());
            json_array_append_new(devices, copy);
        }
    }
}

json_t *run_to_json(struct run *run) {
    struct result *result = &run->result;
    const struct calibration *calibration = &run->workload.prompts.calibration;
    if (run->power.plan) {
        replace(&result->server, target_to_json(&run->target));
        json_object_set_new(result->server, "template_tokens",
                            calibration->counted ? json_real(calibration->overhead_tokens)
                                                 : json_null());
        json_object_set_new(result->server, "metrics_urls", scraper_addresses(&run->scraper));
        result->simulated = run->target.server.simulated;
        replace(&result->power, power_to_json(&run->power));
        add_earlier_devices(result->power, json_at(run->earlier.saved, "power.devices"));
    }
    replace(&result->about, about_to_json(run));
    return result_to_json(result);
}

bool run_save_result(struct run *run, struct error *err) {
    struct buf words = {0};
    if (run->plan->arguments && !run->saved)
        resumed_write_words(run->plan->arguments, &words);
    bool ok = (!words.len || folder_replace(&run->folder, COMMAND_FILE, &words, err)) &&
              folder_save_result(&run->folder, run_to_json(run), err);
    run->saved |= ok;
    return ok;
}

bool run_save(struct run *run, struct error *err) {
    return run_save_result(run, err) && run_save_telemetry(run, err);
}

bool run_begin_saving(struct run *run, struct error *err) {
    return run->saved || ((run->may_write || resume_commit(run, err)) && run_save(run, err));
}

bool run_save_page(const struct folder *folder, const struct result *result, const char *name,
                   struct error *err) {
    json_t *runs = json_pack("[o]", page_run_to_json(result, name ? name : basename(folder->path)));
    struct buf page = {0};
    page_write(runs, &page);
    json_decref(runs);
    return folder_replace(folder, PAGE_FILE, &page, err);
}

void run_say_where(const struct run *run) {
    console_say(folder_has(&run->folder, PAGE_FILE) ? "the run and its " PAGE_FILE " are in %s"
                                                    : "the run is in %s",
                run->folder.path);
}
