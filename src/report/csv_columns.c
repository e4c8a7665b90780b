#include "report/csv_columns.h"

#include <math.h>

#include "base/json.h"
#include "base/text.h"
#include "input/timestamp.h"

void csv_add_text(const char *text, struct buf *out) {
    buf_add_text(out, ",");
    if (text)
        text_add_csv_cell(out, text);
}

void csv_add_number(double value, struct buf *out) {
    buf_printf(out, isfinite(value) ? ",%.10g" : ",", value);
}

void csv_run_columns_take_keys(struct csv_run_columns *columns, const json_t *result) {
    if (!columns->labels)
        *columns = (struct csv_run_columns){json_object(), json_object()};
    json_object_update(columns->labels, json_object_get(result, "labels"));
    json_object_update_new(columns->varied, json_of_assignments(json_at(result, "plan.vary")));
}

static void add_headings(const char *prefix, json_t *keys, struct buf *out) {
    const char *key;
    json_t *unused;
    json_object_foreach (keys, key, unused) {
        char *heading = format_text("%s.%s", prefix, key);
        csv_add_text(heading, out);
        free(heading);
    }
}

void csv_run_columns_add_headings(const struct csv_run_columns *columns, struct buf *out) {
    buf_add_text(out, ",date,server.version");
    add_headings("labels", columns->labels, out);
    add_headings("vary", columns->varied, out);
}

static void add_cells(json_t *keys, const json_t *values, struct buf *out) {
    const char *key;
    json_t *unused;
    json_object_foreach (keys, key, unused)
        csv_add_text(json_string_value(json_object_get(values, key)), out);
}

void csv_run_columns_add_cells(const struct csv_run_columns *columns, const json_t *result,
                               struct buf *out) {
    json_t *varied = json_of_assignments(json_at(result, "plan.vary"));
    csv_add_text(timestamp_utc_text(json_number_at(result, "start_unix_s")).text, out);
    csv_add_text(json_text_at(result, "server.version"), out);
    add_cells(columns->labels, json_at(result, "labels"), out);
    add_cells(columns->varied, varied, out);
    json_decref(varied);
}

void csv_run_columns_fini(struct csv_run_columns *columns) {
    json_decref(columns->labels);
    json_decref(columns->varied);
}
