#include "store/telemetry_file.h"

#include "base/text.h"

static void add_header(struct buf *rows) {
    buf_add_text(rows, STAGE_COLUMNS ",source,uuid,index");
    for (enum reading reading = 0; reading < READING_COUNT; reading++)
        buf_printf(rows, ",%s", reading_name(reading));
    buf_add_text(rows, "\n");
}

static void add_row(struct buf *rows, const struct folder *folder, const struct stage_marks *marks,
                    const struct device *device, const struct sample *sample) {
    stage_marks_add_cells(marks, folder, sample->at_ns, rows);
    buf_printf(rows, ",%s,", device->source);
    text_add_csv_cell(rows, device->uuid);
    buf_add_text(rows, ",");
    if (device->index >= 0)
        text_add_decimal(rows, device->index, 0);
    for (enum reading reading = 0; reading < READING_COUNT; reading++) {
        double value = sample->values[reading];
        buf_add_text(rows, ",");
        if (isnan(value))
            continue;
        if (reading == READING_THROTTLE_BITS)
            buf_printf(rows, "0x%llx", llround(value));
        else if (reading_decimals(reading))
            text_add_decimal(rows, llround(value * 1e3), 3);
        else
            text_add_decimal(rows, llround(value), 0);
    }
    buf_add_text(rows, "\n");
}

/* The device whose next unsaved sample is the earliest, or NULL. */
static struct device *next_device(struct devices *devices) {
    struct device *next = NULL;
    int64_t until_ns = NEVER_NS;
    for (size_t i = 0; i < devices->count; i++) {
        struct device *device = &devices->items[i];
        if (device->saved_count < device->sample_count &&
            device->samples[device->saved_count].at_ns < until_ns) {
            until_ns = device->samples[device->saved_count].at_ns;
            next = device;
        }
    }
    return next;
}

bool telemetry_file_append(const struct folder *folder, struct devices devices,
                           const struct stage_marks *marks, struct error *err) {
    static const char name[] = TELEMETRY_FILE;
    struct buf rows = {0};
    if (!folder_has(folder, name))
        add_header(&rows);
    bool ok = true;
    for (struct device *device = next_device(&devices); ok && device;) {
        add_row(&rows, folder, marks, device, &device->samples[device->saved_count++]);
        device = next_device(&devices);
        if (rows.len >= FOLDER_APPEND_BYTES || !device) {
            ok = folder_append(folder, name, buf_span(&rows), err);
            rows.len = 0;
        }
    }
    buf_fini(&rows);
    devices_fini(&devices);
    return ok;
}
