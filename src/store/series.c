#include "store/series.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/json.h"
#include "input/csv.h"
#include "store/devices_json.h"

enum { MOST_COLUMNS = 64, MOST_POINTS = 1000000 };

struct series_file {
    const char *names[MOST_COLUMNS]; /* the first is the time */
    size_t name_count, places[MOST_COLUMNS], width;
    bool (*take)(struct series_file *file, int64_t at_ns, const struct span *cells,
                 struct error *err);
    int64_t offset_ns;
    void *target;
};

static bool take_header(void *context, const struct csv_row *row) {
    struct series_file *file = context;
    file->width = row->count;
    for (size_t name = 0; name < file->name_count; name++) {
        file->places[name] = 0;
        while (file->places[name] < row->count &&
               !span_is(row->cells[file->places[name]], file->names[name]))
            file->places[name]++;
    }
    return file->places[0] < row->count;
}

/* NaN for an empty cell. */
static double number_of(struct span cell) {
    char text[40], *end;
    snprintf(text, sizeof text, "%.*s", (int)cell.len, cell.at);
    double value = strtod(text, &end);
    return end > text && !*end && fabs(value) < 1e18 ? value : NAN;
}

static bool take_row(void *context, const struct csv_row *row, struct error *err) {
    struct series_file *file = context;
    if (row->unterminated) /* torn by a kill */
        return true;
    struct span cells[MOST_COLUMNS] = {span_of("")};
    for (size_t name = 0; name < file->name_count; name++)
        cells[name] =
            file->places[name] < row->count ? row->cells[file->places[name]] : span_of("");
    double unix_s = number_of(cells[0]);
    if (row->count != file->width || !(unix_s > 0 && unix_s < 7e9))
        return fail(err, "the row is damaged; restore the file, or remove the row");
    return file->take(file, llround(unix_s * 1e6) * NS_PER_US + file->offset_ns, cells + 1, err);
}

static bool read_series(const char *path, struct series_file *file, struct error *err) {
    struct stat status;
    return stat(path, &status) || !status.st_size ||
           csv_read(path,
                    &(struct csv_reader){take_header, take_row, "a timestamp", .context = file},
                    err);
}

static bool take_sample(struct series_file *file, int64_t at_ns, const struct span *cells,
                        struct error *err) {
    struct devices *devices = file->target;
    struct sample sample = {.at_ns = at_ns};
    for (enum reading reading = 0; reading < READING_COUNT; reading++)
        sample.values[reading] = number_of(cells[1 + reading]);
    for (struct device *device = devices->items; device < devices->items + devices->count;
         device++) {
        if (!span_is(cells[0], device->uuid))
            continue;
        if (device->sample_count && at_ns < device->samples[device->sample_count - 1].at_ns)
            return fail(err, "the rows are out of order; restore the file");
        device_add_sample(device, &sample);
    }
    return true;
}

bool series_read_devices(const char *path, const json_t *power, int64_t offset_ns,
                         struct devices *devices, struct error *err) {
    size_t index;
    json_t *json;
    json_array_foreach (json_at(power, "devices"), index, json) {
        struct device_name name = device_identity_from_json(json);
        devices_get(devices, &name);
    }
    struct series_file file = {{"timestamp", "uuid"}, 2, .take = take_sample, offset_ns, devices};
    for (enum reading reading = 0; reading < READING_COUNT; reading++)
        file.names[file.name_count++] = reading_name(reading);
    return read_series(path, &file, err);
}

static bool take_scrape(struct series_file *file, int64_t at_ns, const struct span *cells,
                        struct error *err) {
    enum { POINT, IDLE, WENT_BACK, FIRST_METRIC };
    struct point_scrapes *points = file->target;
    double point = number_of(cells[POINT]);
    if (!(point >= 0 && point < MOST_POINTS))
        return fail(err, "the row has no point; restore the file, or remove the row");
    while ((double)points->count <= point)
        APPEND(points->items, points->count) = (struct scrapes){0};
    struct scrapes *scrapes = &points->items[(size_t)point];
    struct scrape scrape = {at_ns, .went_back = span_is(cells[WENT_BACK], "1")};
    for (enum metric metric = 0; metric < METRIC_KINDS; metric++)
        scrape.values[metric] = number_of(cells[FIRST_METRIC + metric]);
    *(scrapes->count ? &scrapes->has_after : &scrapes->has_before) = span_is(cells[IDLE], "1");
    APPEND(scrapes->items, scrapes->count) = scrape;
    return true;
}

bool series_read_scrapes(const char *path, int64_t offset_ns, struct point_scrapes *points,
                         struct error *err) {
    struct series_file file = {
        {"timestamp", "point", "idle", "went_back"}, 4, .take = take_scrape, offset_ns, points};
    for (enum metric metric = 0; metric < METRIC_KINDS; metric++)
        file.names[file.name_count++] = metric_specs[metric].column;
    return read_series(path, &file, err);
}
