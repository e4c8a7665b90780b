#include "recording/point_files.h"

#include <math.h>

#include "base/json.h"
#include "base/text.h"

static void add_key(struct buf *line, const char *key) {
    buf_add_text(line, ",\"");
    buf_add_text(line, key);
    buf_add_text(line, "\":");
}

static void add_decimal(struct buf *line, const char *key, bool known, int64_t value,
                        int decimals) {
    add_key(line, key);
    if (known)
        text_add_decimal(line, value, decimals);
    else
        buf_add_text(line, "null");
}

static void add_count(struct buf *line, const char *key, int64_t count) {
    add_decimal(line, key, count >= 0, count, 0);
}

static void add_ms(struct buf *line, const char *key, bool known, int64_t ns) {
    add_decimal(line, key, known, ns, 6);
}

static void add_raw(struct buf *line, const char *key, const char *json) {
    add_key(line, key);
    buf_add_text(line, json);
}

static void add_name(struct buf *line, const char *key, const char *name) {
    add_raw(line, key, "\"");
    buf_add_text(line, name);
    buf_add_text(line, "\"");
}

/* These apply to few requests, and are left out of the rest. */
static void add_extras(struct buf *line, const struct request_record *request) {
    static const char *const timing_keys[TIMING_KINDS] = {"server_queue_ms", "server_prefill_ms",
                                                          "server_decode_ms", "drafted_tokens",
                                                          "accepted_tokens"};
    for (enum timing timing = 0; timing < TIMING_KINDS; timing++)
        if (!isnan(request->timings.values[timing]))
            buf_printf(line, ",\"%s\":%.9g", timing_keys[timing], request->timings.values[timing]);
    if (request->round) {
        add_count(line, "round", request->round);
        add_count(line, "together_gaps", request->together_gaps);
        add_ms(line, "together_ms", true, request->together_ns);
    }
    if (request->turn)
        add_count(line, "turn", request->turn);
    if (request->shared_tokens)
        add_count(line, "shared_tokens", request->shared_tokens);
    if (request->intrudes)
        add_raw(line, "intrudes", "true");
}

static void add_request(struct buf *line, const struct request_record *request, int64_t origin_ns) {
    int64_t start_ns = request->start_ns;
    add_name(line, "stage", stage_name(request->stage));
    add_name(line, "outcome", outcome_name(request->outcome));
    add_count(line, "status", request->status ? request->status : -1);
    add_decimal(line, "start_s", true, start_ns - origin_ns, 9);
    add_ms(line, "sent_ms", request->sent_ns, request->sent_ns - start_ns);
    add_ms(line, "first_byte_ms", request->first_byte_ns, request->first_byte_ns - start_ns);
    add_ms(line, "ttft_ms", request->first_ns, request->first_ns - start_ns);
    add_ms(line, "first_answer_ms", request->first_answer_ns, request->first_answer_ns - start_ns);
    add_ms(line, "e2e_ms", request->last_ns, request->last_ns - start_ns);
    add_ms(line, "done_ms", true, request->done_ns - start_ns);
    add_ms(line, "longest_gap_ms", request->events > 1, request->longest_gap_ns);
    add_ms(line, "connect_ms", request->connect_ns, request->connect_ns);
    add_ms(line, "lag_ms", true, request->lag_ns);
    add_ms(line, "first_blur_ms", true, request->first_blur_ns);
    add_ms(line, "last_blur_ms", true, request->last_blur_ns);
    add_count(line, "asked_input_tokens", request->asked_input_tokens);
    add_count(line, "asked_output_tokens", request->asked_output_tokens);
    add_count(line, "input_tokens", request->input_tokens);
    add_count(line, "cached_tokens", request->cached_tokens);
    add_count(line, "output_tokens", request->output_tokens);
    add_count(line, "decode_tokens", request->decode_tokens);
    add_count(line, "hidden_tokens", request->hidden_tokens);
    add_count(line, "first_event_tokens", request->first_event_tokens);
    add_count(line, "events", request->events);
    add_decimal(line, "window_tokens", request->events, llround(request->window_tokens * 1e6), 6);
    add_raw(line, "estimated", request->estimated ? "true" : "false");
    add_raw(line, "resent", request->resent ? "true" : "false");
    add_extras(line, request);
}

static bool append_requests(const struct folder *folder, size_t index,
                            const struct point_recording *point, struct error *err) {
    struct buf opening = {0}, lines = {0};
    buf_printf(&opening, "{\"point\":%zu", index);
    bool ok = true;
    for (size_t i = 0; ok && i < point->request_count; i++) {
        buf_add(&lines, buf_span(&opening));
        add_request(&lines, &point->requests[i], folder->origin_ns);
        const char *message = point_recording_message(point, &point->requests[i]);
        if (message) {
            add_key(&lines, "message");
            json_add_text(&lines, text_to_json(message), JSON_ENCODE_ANY);
        }
        buf_add_text(&lines, "}\n");
        if (lines.len >= FOLDER_APPEND_BYTES || i + 1 == point->request_count) {
            ok = folder_append(folder, "requests.jsonl", buf_span(&lines), err);
            lines.len = 0;
        }
    }
    buf_fini(&opening);
    buf_fini(&lines);
    return ok;
}

static json_t *range_to_json(struct range range) {
    return range.max ? json_pack("{s:i,s:i}", "min", range.min, "max", range.max) : json_null();
}

json_t *point_spec_to_json(const struct point_spec *spec) {
    bool is_rate = load_is_open(spec->kind);
    json_t *load = json_pack("{s:s,s:o}", "kind", load_kind_name(spec->kind), "value",
                             is_rate ? json_real(spec->load) : json_integer(llround(spec->load)));
    if (is_rate) {
        json_object_set_new(load, "arrival_shape",
                            number_to_json(spec->kind == LOAD_RATE ? spec->arrival_shape : NAN));
        json_object_set_new(load, "max_concurrency",
                            spec->max_concurrency ? json_integer(spec->max_concurrency)
                                                  : json_null());
    }
    json_t *workload = OBJECT_OF({"kind", json_string(prompt_source_name(spec->source))},
                                 {"input_tokens", range_to_json(spec->lengths.input)},
                                 {"output_tokens", range_to_json(spec->lengths.output)},
                                 {"turns", json_integer(max_i64(spec->turns, 1))},
                                 {"think_s", json_real(ns_to_s(spec->think_ns))});
    json_t *json =
        OBJECT_OF({"label", json_string(spec->label)}, {"repeat", json_integer(spec->repeat)},
                  {"load", load}, {"workload", workload});
    if (spec->role)
        json_object_set_new(json, "phase",
                            OBJECT_OF({"role", json_string(role_name(spec->role))},
                                      {"whole_replies", json_boolean(spec->whole_replies)},
                                      {"intruder_tokens", json_integer(spec->intruder_tokens)}));
    return json;
}

static json_t *tally_to_json(struct tally tally) {
    return json_pack("{s:I,s:I,s:I,s:I}", "count", (json_int_t)tally.count, "sum_ns",
                     (json_int_t)tally.sum_ns, "min_ns", (json_int_t)tally.min_ns, "max_ns",
                     (json_int_t)tally.max_ns);
}

static json_t *histogram_to_json(const struct histogram *histogram) {
    json_t *json = tally_to_json(histogram->tally), *buckets = json_array();
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
        if (histogram->buckets[i])
            json_array_append_new(buckets, json_pack("[II]", (json_int_t)histogram_bucket_ns(i),
                                                     (json_int_t)histogram->buckets[i]));
    json_object_set_new(json, "buckets", buckets);
    return json;
}

static json_t *timeline_to_json(const struct timeline *timeline) {
    json_t *tokens = json_array();
    for (int i = 0; i < timeline->used; i++)
        json_array_append_new(tokens, json_real(timeline->tokens[i]));
    return json_pack("{s:f,s:o}", "bucket_s", ns_to_s(timeline->bucket_ns), "output_tokens",
                     tokens);
}

static json_t *metric_names_to_json(const struct scrapes *scrapes) {
    json_t *names = json_object();
    for (enum metric metric = 0; metric < METRIC_KINDS; metric++)
        if (scrapes->names[metric])
            json_object_set_new(names, metric_specs[metric].column,
                                json_string(scrapes->names[metric]));
    return names;
}

static json_t *time_to_json(const struct folder *folder, int64_t at_ns) {
    return at_ns ? json_real(ns_to_s(at_ns - folder->origin_ns)) : json_null();
}

static json_t *point_to_json(const struct folder *folder, size_t index,
                             const struct point_recording *point) {
    json_t *json = json_pack("{s:I}", "point", (json_int_t)index);
    json_object_update_new(json, point_spec_to_json(&point->spec));
    json_object_update_new(
        json, OBJECT_OF({"window", json_string(window_kind_name(point->spec.window))},
                        {"ending", json_string(ending_name(point->ending))},
                        {"start_s", time_to_json(folder, point->start_ns)},
                        {"window_start_s", time_to_json(folder, point->window_start_ns)},
                        {"window_end_s", time_to_json(folder, point->window_end_ns)},
                        {"end_s", time_to_json(folder, point->end_ns)},
                        {"requests", json_integer((json_int_t)point->request_count)},
                        {"shared_prompt_tokens", json_integer(point->shared_prompt_tokens)},
                        {"prompts_available", json_integer(point->prompts_available)},
                        {"prompts_used", json_integer(point->prompts_used)},
                        {"reads", json_integer(point->reads)},
                        {"stamped_reads", json_integer(point->stamped_reads)},
                        {"cpu_s", json_real(ns_to_s(point->cpu_ns))},
                        {"metric_names", metric_names_to_json(&point->scrapes)},
                        {"lateness", tally_to_json(point->lateness)},
                        {"timeline", timeline_to_json(&point->timeline)},
                        {"itl", histogram_to_json(&point->itl)}));
    return json;
}

bool point_files_append(const struct folder *folder, size_t index,
                        const struct point_recording *point, struct error *err) {
    /* The point's own line goes last: it vouches that all of its requests are there. */
    if (!append_requests(folder, index, point, err))
        return false;
    struct buf line = {0};
    json_add_text(&line, point_to_json(folder, index, point), JSON_COMPACT);
    buf_add_text(&line, "\n");
    bool ok = folder_append(folder, "points.jsonl", buf_span(&line), err);
    buf_fini(&line);
    return ok;
}
