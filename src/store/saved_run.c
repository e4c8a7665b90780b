#include "store/saved_run.h"

#include <unistd.h>

#include "base/json.h"
#include "input/input.h"
#include "store/point_line.h"
#include "store/request_line.h"
#include "store/run_results.h"
#include "store/series.h"

/* Any time will do that keeps every saved time above 0, which means "never". */
#define ORIGIN_NS (1000000 * NS_PER_S)

enum { MAX_LINE_BYTES = 16 << 20 };

struct reader {
    struct saved_run *run;
    const struct saved_options *options;
    json_t *lines; /* of points.jsonl */
    struct point_scrapes scrapes;
    struct point_recording *point; /* that is being read */
    bool is_done;
};

static bool read_lines(const char *folder, const char *name, struct reader *reader,
                       bool (*take)(void *reader, const struct line *line, struct error *err),
                       struct error *err) {
    char *path = format_text("%s/%s", folder, name);
    bool ok = access(path, F_OK) ||
              input_read_lines(
                  path, &(struct line_reader){take, reader, MAX_LINE_BYTES, &reader->is_done}, err);
    free(path);
    return ok;
}

/* A line without its end was torn by a kill or a full disk, and vouches for nothing. */
static bool take_point_line(void *context, const struct line *line, struct error *err) {
    struct reader *reader = context;
    json_t *json = json_loadb(line->text.at, line->text.len, 0, NULL);
    if (!json && (line->unterminated || !span_trim(line->text).len))
        return true;
    struct point_recording *point = point_recording_new(&(struct point_spec){0});
    bool ok = json_number_at(json, "point") == (double)json_array_size(reader->lines) &&
              json_number_at(json, "requests") >= 1 && point_line_read(json, ORIGIN_NS, point);
    point_recording_free(point);
    json_array_append_new(reader->lines, json);
    return ok || fail(err, "the line is damaged; restore the file, or cut it off here to keep the "
                           "points before");
}

static void begin_point(struct reader *reader) {
    size_t index = reader->run->result.point_count;
    point_recording_free(reader->point);
    reader->point = NULL;
    reader->is_done = index == json_array_size(reader->lines);
    if (reader->is_done)
        return;
    struct point_recording *point = reader->point = point_recording_new(&(struct point_spec){0});
    if (index < reader->scrapes.count) {
        point->scrapes = reader->scrapes.items[index];
        reader->scrapes.items[index].items = NULL;
    }
    point_line_read(json_array_get(reader->lines, index), ORIGIN_NS, point);
}

static void take_metering(struct devices *devices, const json_t *metering) {
    const json_t *uuids = json_at(metering, "charged");
    for (struct device *device = devices->items; device < devices->items + devices->count;
         device++) {
        const json_t *idle_w = json_object_get(json_at(metering, "idle_w"), device->uuid);
        device->idle_w = json_is_number(idle_w) ? json_number_value(idle_w) : NAN;
        device->charged = false;
        for (size_t i = 0; i < json_array_size(uuids); i++)
            device->charged |= json_is_text(json_array_get(uuids, i), device->uuid);
    }
}

/* Nothing was sampled between a stop and a resume, so no reading may bridge the two. */
static void forget_before_resume(struct saved_run *run) {
    size_t index;
    json_t *resume;
    json_array_foreach (json_at(run->saved, "resumes"), index, resume) {
        double start_s = json_number_at(resume, "start_s");
        if (json_number_at(resume, "after_points") != (double)run->result.point_count ||
            !(start_s > 0 && start_s < 1e9))
            continue;
        for (size_t i = 0; i < run->devices.count; i++)
            run->devices.items[i].saved_count = run->devices.items[i].sample_count;
        devices_forget(&run->devices, ORIGIN_NS + llround(start_s * 1e9));
    }
}

static void finish_point(struct reader *reader) {
    struct saved_run *run = reader->run;
    forget_before_resume(run);
    take_metering(&run->devices, reader->point->metering);
    result_add_point(&run->result, reader->point, &run->devices);
    if (reader->options->on_point)
        reader->options->on_point(reader->options->context, &run->result, reader->point);
    begin_point(reader);
}

static bool take_request_line(void *context, const struct line *line, struct error *err) {
    struct reader *reader = context;
    struct request_record request;
    size_t index, expected = reader->run->result.point_count;
    if (!span_trim(line->text).len)
        return true;
    if (!request_line_read(line->text, ORIGIN_NS, reader->point, &index, &request))
        return fail(err, "the line is damaged; restore the file");
    if (index != expected)
        return fail(err,
                    "requests of point %zu are missing or extra before this line; restore the file",
                    expected);
    request_log_add(&reader->point->requests, &request);
    if ((double)reader->point->requests.count >=
        json_number_at(json_array_get(reader->lines, index), "requests"))
        finish_point(reader);
    return true;
}

static json_t *member_or_null(const json_t *object, const char *key) {
    json_t *member = json_object_get(object, key);
    return member ? json_incref(member) : json_null();
}

static struct slo saved_slo(const json_t *limits) {
    struct slo slo = {0};
    for (enum slo_term term = 0; term < SLO_TERMS; term++) {
        double limit_ms = json_number_at(limits, slo_term_name(term));
        slo.limits_ns[term] = limit_ms > 0 && limit_ms < 1e12 ? llround(limit_ms * 1e6) : 0;
    }
    return slo;
}

static void take_header(struct reader *reader) {
    const struct saved_options *options = reader->options;
    const json_t *saved = reader->run->saved, *max_load = json_at(saved, "max_load");
    struct result *result = &reader->run->result;
    *result = (struct result){
        .status = (enum run_status)(
            span_index_by(span_of(json_text_or(saved, "status", "")), run_status_name, RUN_FAILED)),
        .error = json_text_at(saved, "error") ? copy_text(json_text_at(saved, "error")) : NULL,
        .plan = member_or_null(saved, "plan"),
        .host = member_or_null(saved, "host"),
        .server = member_or_null(saved, "server"),
        .power = member_or_null(saved, "power"),
        .about = json_object(),
        .gate = json_incref(json_object_get(saved, "gate")),
        .simulated = json_is_true(json_at(saved, "simulated")),
        .profiles_phases = json_at(saved, "phases"),
        .origin_ns = ORIGIN_NS,
        .origin_unix_s = json_number_at(saved, "start_unix_s")};
    for (const char *const *key = result_about_keys; *key; key++)
        json_object_set_new(result->about, *key, member_or_null(saved, *key));
    double gpu_count = json_number_at(saved, "rules.gpu_count");
    result->rules = (struct point_rules){
        json_number_at(saved, "rules.max_error_rate"),
        options->slo ? *options->slo : saved_slo(json_at(saved, "rules.slo_ms")),
        gpu_count > 0 && gpu_count < 2e9 ? llround(gpu_count) : 0,
        json_number_at(saved, "rules.gpu_hour_price"),
        isnan(options->attainment) ? json_number_at(saved, "rules.attainment")
                                   : options->attainment};
    if (max_load)
        result->search = (struct search_limits){
            result->rules.attainment, json_is_text(json_at(max_load, "kind"), "rate"),
            json_number_at(max_load, "lowest"), json_number_at(max_load, "highest")};
}

static bool read_series(struct reader *reader, const char *folder, struct error *err) {
    struct saved_run *run = reader->run;
    int64_t offset_ns = ORIGIN_NS - origin_unix_ns_of(run->result.origin_unix_s);
    char *samples = format_text("%s/telemetry.csv", folder),
         *scrapes = format_text("%s/server_metrics.csv", folder);
    bool ok = series_read_devices(samples, run->result.power, offset_ns, &run->devices, err) &&
              series_read_scrapes(scrapes, offset_ns, &reader->scrapes, err);
    free(samples);
    free(scrapes);
    return ok;
}

static bool read_points(struct reader *reader, const char *folder, struct error *err) {
    if (!read_series(reader, folder, err) ||
        !read_lines(folder, "points.jsonl", reader, take_point_line, err))
        return false;
    size_t count = json_array_size(reader->lines);
    if (reader->options->stops_at_lost_server &&
        json_is_text(json_at(json_array_get(reader->lines, count - 1), "ending"),
                     ending_name(ENDING_SERVER_LOST)))
        json_array_remove(reader->lines, count - 1);
    begin_point(reader);
    return read_lines(folder, "requests.jsonl", reader, take_request_line, err) &&
           (reader->is_done ||
            fail(err, "%s/requests.jsonl ends within point %zu; restore the file", folder,
                 reader->run->result.point_count));
}

bool saved_run_read(struct saved_run *run, const char *folder, const struct saved_options *options,
                    struct error *err) {
    *run = (struct saved_run){.saved = run_result_read(folder, err)};
    if (!run->saved)
        return false;
    double start_s = json_number_at(run->saved, "start_unix_s");
    if (!json_at(run->saved, "points"))
        return fail(
            err,
            "%s is from llmdyno monitor, and has no requests; use llmdyno energy %s/telemetry.csv",
            folder, folder);
    if (!(start_s > 0 && start_s < 7e9) || !json_is_object(json_at(run->saved, "rules")))
        return fail(err, "%s/result.json lacks start_unix_s or rules; restore the file", folder);
    struct reader reader = {run, options, .lines = json_array()};
    take_header(&reader);
    bool ok = read_points(&reader, folder, err);
    size_t summarised = json_array_size(json_at(run->saved, "points"));
    run->lost_points =
        summarised > run->result.point_count ? summarised - run->result.point_count : 0;
    if (ok && run->lost_points && run->result.status == RUN_COMPLETE)
        ok = fail(
            err,
            "%s lacks the raw files of %zu of its points; restore points.jsonl and requests.jsonl",
            folder, run->lost_points);
    point_recording_free(reader.point);
    for (size_t i = 0; i < reader.scrapes.count; i++)
        free(reader.scrapes.items[i].items);
    free(reader.scrapes.items);
    json_decref(reader.lines);
    return ok;
}

void saved_run_fini(struct saved_run *run) {
    result_fini(&run->result);
    json_decref(run->saved);
    devices_fini(&run->devices);
}
