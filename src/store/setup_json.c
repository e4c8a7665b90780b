#include "store/setup_json.h"

#include <math.h>

#include "base/clock.h"
#include "base/json.h"

static json_t *data_to_json(const struct data_facts *data) {
    if (!data->kind)
        return json_null();
    return OBJECT_OF(
        {"file", text_to_json(data->file)}, {"kind", json_string(data->kind)},
        {"rows", json_integer(data->rows)}, {"empty_rows", json_integer(data->empty_rows)},
        {"rows_over_context", json_integer(data->rows_over_context)},
        {"lengthened_rows", data->lengthened_rows ? json_integer(data->lengthened_rows) : NULL},
        {"session_requests", data->session_requests ? json_integer(data->session_requests) : NULL},
        {"cut_pauses", data->session_requests ? json_integer(data->cut_pauses) : NULL},
        {"read_whole", json_boolean(!data->is_cut)},
        {"ignored_fields", texts_to_json(data->ignored_fields)},
        {"models", data->models.count ? texts_to_json(data->models) : NULL},
        {"time_unit", data->time_unit ? json_string(data->time_unit) : NULL},
        {"span_s", isnan(data->span_s) ? NULL : json_real(data->span_s)});
}

/* NULL without a mix. */
static json_t *classes_to_json(const struct run_setup *setup) {
    json_t *classes = setup->class_count ? json_object() : NULL;
    for (const struct class_facts *own = setup->classes; own < setup->classes + setup->class_count;
         own++)
        json_object_set_new(classes, own->name,
                            OBJECT_OF({"model", text_to_json(own->server.model)},
                                      {"unlisted_model", text_to_json(own->server.unlisted_model)},
                                      {"api", text_to_json(own->server.api)},
                                      {"data", data_to_json(&own->data)}));
    return classes;
}

json_t *setup_to_json(const struct run_setup *setup) {
    json_t *launches = json_array(), *resumes = setup->resume_count ? json_array() : json_null();
    for (size_t i = 0; i < setup->launch_count; i++)
        json_array_append_new(
            launches, OBJECT_OF({"start_s", json_real(ns_to_s(setup->launches[i].start_ns))},
                                {"ready_s", moment_to_json(setup->launches[i].ready_ns, 0)}));
    for (size_t i = 0; i < setup->resume_count; i++) {
        const struct resume_record *resume = &setup->resumes[i];
        json_array_append_new(
            resumes, OBJECT_OF({"after_points", json_integer((json_int_t)resume->after_points)},
                               {"start_s", json_real(ns_to_s(resume->start_ns))},
                               {"earlier_url", text_to_json(resume->earlier_url)},
                               {"earlier_server", text_to_json(resume->earlier_server)},
                               {"earlier_host", text_to_json(resume->earlier_host)}));
    }
    return OBJECT_OF({"case", text_to_json(setup->case_name)}, {"urls", texts_to_json(setup->urls)},
                     {"launches", launches}, {"resumes", resumes},
                     {"platform", text_to_json(setup->platform)},
                     {"data", data_to_json(&setup->data)}, {"mix", classes_to_json(setup)});
}

static char *text_at(struct run_setup *setup, const json_t *object, const char *path) {
    return setup_keep(setup, json_text_at(object, path));
}

static struct text_list texts_at(struct run_setup *setup, const json_t *object, const char *path) {
    struct text_list texts = {0};
    const json_t *list = json_at(object, path);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        APPEND(texts.items, texts.count) = setup_keep(setup, text ? text : "");
    }
    return texts;
}

/* 0 for what is missing or absurd. */
static int64_t whole_at(const json_t *object, const char *path, double scale) {
    double value = json_number_at(object, path) * scale;
    return value >= 0 && value < 1e18 ? llround(value) : 0;
}

static struct data_facts data_from_json(struct run_setup *setup, const json_t *data) {
    if (!json_is_object(data))
        return (struct data_facts){0};
    return (struct data_facts){.file = setup_keep(setup, json_text_or(data, "file", "?")),
                               .kind = setup_keep(setup, json_text_or(data, "kind", "?")),
                               .rows = whole_at(data, "rows", 1),
                               .empty_rows = whole_at(data, "empty_rows", 1),
                               .rows_over_context = whole_at(data, "rows_over_context", 1),
                               .lengthened_rows = whole_at(data, "lengthened_rows", 1),
                               .session_requests = whole_at(data, "session_requests", 1),
                               .cut_pauses = whole_at(data, "cut_pauses", 1),
                               .is_cut = json_is_false(json_at(data, "read_whole")),
                               .ignored_fields = texts_at(setup, data, "ignored_fields"),
                               .models = texts_at(setup, data, "models"),
                               .time_unit = text_at(setup, data, "time_unit"),
                               .span_s = json_number_at(data, "span_s")};
}

void setup_from_json(struct run_setup *setup, const json_t *saved) {
    setup->case_name = text_at(setup, saved, "case");
    setup->platform = text_at(setup, saved, "platform");
    setup->urls = texts_at(setup, saved, "urls");
    setup->whole_replies = json_is_false(json_at(saved, "workload.stream"));
    setup->server =
        (struct server_facts){.engine = text_at(setup, saved, "server.engine"),
                              .version = text_at(setup, saved, "server.version"),
                              .model = text_at(setup, saved, "server.model"),
                              .api = text_at(setup, saved, "server.api"),
                              .unlisted_model = text_at(setup, saved, "server.unlisted_model"),
                              .startup_s = json_number_at(saved, "server.startup_s"),
                              .is_of_mix = json_at(saved, "mix"),
                              .simulated = json_is_true(json_at(saved, "simulated"))};
    setup->data = data_from_json(setup, json_at(saved, "data"));
    size_t index;
    const char *name;
    const json_t *item;
    json_object_foreach (json_object_get(saved, "mix"), name, item)
        APPEND(setup->classes, setup->class_count) =
            (struct class_facts){setup_keep(setup, name),
                                 {.model = text_at(setup, item, "model"),
                                  .api = text_at(setup, item, "api"),
                                  .unlisted_model = text_at(setup, item, "unlisted_model")},
                                 data_from_json(setup, json_at(item, "data"))};
    json_array_foreach (json_at(saved, "launches"), index, item)
        APPEND(setup->launches, setup->launch_count) =
            (struct launch_record){whole_at(item, "start_s", 1e9), whole_at(item, "ready_s", 1e9)};
    json_array_foreach (json_at(saved, "resumes"), index, item)
        APPEND(setup->resumes, setup->resume_count) =
            (struct resume_record){.after_points = (size_t)whole_at(item, "after_points", 1),
                                   .start_ns = whole_at(item, "start_s", 1e9),
                                   .earlier_url = text_at(setup, item, "earlier_url"),
                                   .earlier_server = text_at(setup, item, "earlier_server"),
                                   .earlier_host = text_at(setup, item, "earlier_host")};
}
