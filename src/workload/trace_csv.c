/* The Azure and BurstGPT traces. Their columns are found by name, since layouts differ. */
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "input/csv.h"
#include "input/timestamp.h"
#include "workload/columns.h"
#include "workload/trace.h"
#include "workload/trace_unit.h"

enum { TIME, INPUT, OUTPUT, COLUMNS };

static const struct layout {
    const char *kind, *names[COLUMNS];
} layouts[] = {
    {"azure", {"timestamp", "contexttokens", "generatedtokens"}},
    {"burstgpt", {"timestamp", "requesttokens", "responsetokens"}},
};

struct csv_trace {
    struct trace *trace;
    size_t columns[COLUMNS];
    const char *unit;    /* of plain numbers */
    size_t media_column; /* 1 + its index, or 0 */
    char media_name[32];
    struct timestamp_reader clock;
    bool has_dates, has_seconds;
};

static const struct layout *layout_of(const struct csv_row *row, size_t columns[COLUMNS]) {
    for (const struct layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++) {
        unsigned found = 0;
        for (size_t i = 0; i < row->count; i++) {
            for (int column = 0; column < COLUMNS; column++) {
                if (csv_name_is(row->cells[i], layout->names[column])) {
                    columns[column] = i;
                    found |= 1U << column;
                }
            }
        }
        if (found == (1U << COLUMNS) - 1)
            return layout;
    }
    return NULL;
}

bool trace_is_header(const struct csv_row *row) { return layout_of(row, (size_t[COLUMNS]){0}); }

static bool take_header(void *context, const struct csv_row *row) {
    struct csv_trace *file = context;
    const struct layout *layout = layout_of(row, file->columns);
    file->trace->kind = layout ? layout->kind : NULL;
    for (size_t i = 0; layout && i < row->count; i++) {
        if (!file->media_column && column_named(row->cells[i]).role == COLUMN_MEDIA) {
            file->media_column = i + 1;
            snprintf(file->media_name, sizeof file->media_name, "%.*s", (int)row->cells[i].len,
                     row->cells[i].at);
        } else if (i != file->columns[TIME] && i != file->columns[INPUT] &&
                   i != file->columns[OUTPUT]) {
            columns_note_ignored(file->trace->ignored, row->cells[i]);
        }
    }
    return layout;
}

static bool read_time(struct csv_trace *file, struct span cell, int64_t *at_ns, struct error *err) {
    double seconds;
    struct span unit = cell;
    bool is_plain = !memchr(cell.at, ':', cell.len) && !memchr(cell.at, '/', cell.len) &&
                    !memchr(cell.at, '-', cell.len);
    enum number_form form = is_plain ? csv_number(cell, &seconds, &unit) : NUMBER_MISSING;
    if (form == NUMBER_AMBIGUOUS)
        return fail(err,
                    "the time '%.*s' could have a decimal comma or a thousands mark; save it with "
                    "a decimal point",
                    (int)cell.len, cell.at);
    if (form == NUMBER_READ && !unit.len &&
        seconds * (file->unit ? trace_unit_ns(file->unit) : 1e9) < 1e18) {
        if (!file->unit && !strcmp(file->trace->kind, "azure"))
            return fail(err,
                        "the time '%.*s' could be seconds or a spreadsheet's days; save it as a "
                        "date and time",
                        (int)cell.len, cell.at);
        file->has_seconds = true;
        file->trace->unit = file->unit ? file->unit : "s";
        *at_ns = llround(seconds * trace_unit_ns(file->trace->unit));
    } else {
        enum timestamp_form read = timestamp_read(&file->clock, cell, at_ns, err);
        file->has_dates = true;
        if (read != TIMESTAMP_READ)
            return read == TIMESTAMP_NONE && fail(err,
                                                  "'%.*s' is no time; give seconds, or a date and "
                                                  "time such as 2023-11-16 18:15:46.680",
                                                  cell.len < 60 ? (int)cell.len : 60, cell.at);
    }
    return !file->has_dates || !file->has_seconds ||
           fail(err, "dates and plain seconds are mixed; use one");
}

static bool read_images(const struct csv_trace *file, const struct csv_row *row, double *images,
                        struct error *err) {
    enum { MOST_IMAGES = 10000 };
    struct span name = span_of(file->media_name), unit;
    *images = 0;
    if (!file->media_column || file->media_column > row->count ||
        !row->cells[file->media_column - 1].len)
        return true;
    bool is_count = csv_number(row->cells[file->media_column - 1], images, &unit) == NUMBER_READ &&
                    !unit.len && *images >= 0 && *images <= MOST_IMAGES &&
                    *images == floor(*images);
    if (!csv_name_is(name, "numimages"))
        return (is_count && *images == 0) || columns_refuse_media(name, err);
    return is_count || fail(err, "%s must be a whole number from 0 to 10000", file->media_name);
}

static bool take_row(void *context, const struct csv_row *row, struct error *err) {
    struct csv_trace *file = context;
    for (int column = 0; column < COLUMNS; column++)
        if (file->columns[column] >= row->count || !row->cells[file->columns[column]].len)
            return fail(err, "the row lacks its time or a length; mend or remove it");
    int64_t at_ns;
    double input_tokens, output_tokens, images;
    if (!read_images(file, row, &images, err) ||
        !read_time(file, row->cells[file->columns[TIME]], &at_ns, err) ||
        !csv_whole_number(row->cells[file->columns[INPUT]], &input_tokens, err) ||
        !csv_whole_number(row->cells[file->columns[OUTPUT]], &output_tokens, err) ||
        !trace_add_row(file->trace, at_ns, input_tokens, output_tokens, 0, err))
        return false;
    file->trace->rows[file->trace->row_count - 1].images = (int32_t)images;
    return true;
}

bool trace_read_csv(struct trace *trace, const struct workload_options *options,
                    struct error *err) {
    struct csv_trace file = {.trace = trace, .unit = options->trace_unit, .clock.is_utc = true};
    struct csv_reader reader = {.take_header = take_header,
                                .take_row = take_row,
                                .wanted_header =
                                    "Timestamp and either ContextTokens and GeneratedTokens "
                                    "(Azure) or Request tokens and Response tokens (BurstGPT)",
                                .context = &file,
                                .most_row_bytes = CSV_MAX_LINE_BYTES};
    return csv_read(options->trace, &reader, err) &&
           (!file.unit || !file.has_dates ||
            fail(err, "--trace-unit has no effect, since %s has dates; leave it out",
                 options->trace));
}
