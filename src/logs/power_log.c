#include "logs/power_log.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "logs/log_devices.h"
#include "logs/timestamp.h"

enum { NAME_BYTES = 96, MOST_LABEL_COLUMNS = 512 };

/* No GPU idles above this, and every one does in milliwatts. */
static const double most_idle_w = 2000;

struct reading_state {
    struct power_header header;
    struct power_rows rows;
    int *label_columns;    /* each of the header's columns' place in `rows`, or NO_COLUMN */
    int gpu_number_column; /* the place of a wide log's GPU numbers */
    size_t last_cell_len, lines, lines_without_time;
    char bad_time[NAME_BYTES], bad_unit[NAME_BYTES], ambiguous_name[NAME_BYTES];
    char power_name[NAME_BYTES];
    struct timestamp_reader times;
};

static void copy_cell(char *text, struct span cell) {
    size_t len = cell.len < NAME_BYTES ? cell.len : NAME_BYTES - 1;
    memcpy(text, cell.at, len);
    text[len] = '\0';
}

static struct span cell_of(const struct csv_row *row, int column) {
    return column != NO_COLUMN && (size_t)column < row->count ? row->cells[column] : span_of("");
}

/* A name means the same column under every header; its second use in one header means another. */
static int label_column_of(struct power_rows *rows, struct span name, enum label_role role,
                           bool *taken) {
    size_t at = 0;
    while (at < rows->column_count && (taken[at] || rows->columns[at].role != role ||
                                       !span_is_like(name, rows->columns[at].name)))
        at++;
    if (at == MOST_LABEL_COLUMNS)
        return NO_COLUMN;
    if (at == rows->column_count)
        APPEND(rows->columns, rows->column_count) =
            (struct label_column){span_copy(name), .role = role};
    taken[at] = true;
    return (int)at;
}

static bool take_header(void *context, const struct csv_row *row) {
    struct reading_state *state = context;
    struct power_header header;
    if (!power_header_init(&header, row))
        return false;
    power_header_fini(&state->header);
    state->header = header;
    copy_cell(state->ambiguous_name, cell_of(row, header.ambiguous_column));
    const struct reading_columns *first = header.sets;
    copy_cell(state->power_name, cell_of(row, first->columns[READING_POWER_W]));
    for (const struct reading_columns *set = first; set < first + header.set_count; set++)
        for (enum reading reading = 0; reading < READING_COUNT; reading++)
            if (reading_is_meter(reading) && isnan(set->scales[reading]))
                copy_cell(state->bad_unit, cell_of(row, set->columns[reading]));
    bool taken[MOST_LABEL_COLUMNS] = {false};
    state->gpu_number_column = label_column_of(&state->rows, span_of(""), LABEL_INDEX, taken);
    state->label_columns = resize(state->label_columns, header.width, sizeof(int));
    for (size_t i = 0; i < header.width; i++)
        state->label_columns[i] =
            header.roles[i] == LABEL_NONE
                ? NO_COLUMN
                : label_column_of(&state->rows, row->cells[i], header.roles[i], taken);
    return true;
}

/* A killed logger can stop in the middle of a number, and "70" is not "700.00 W". */
static bool is_torn(const struct reading_state *state, const struct csv_row *row) {
    const struct power_header *header = &state->header;
    if (row->count < header->width)
        return true;
    if (!row->unterminated || row->count > header->width)
        return false;
    int last = (int)row->count - 1;
    struct span cell = row->cells[last];
    bool matters = last == header->time_column || header->roles[last] < LABEL_MODEL;
    for (size_t i = 0; i < header->set_count; i++)
        matters |= last == header->sets[i].columns[READING_POWER_W] ||
                   last == header->sets[i].columns[READING_ENERGY_J];
    bool has_unit = cell.len && toupper((unsigned char)cell.at[cell.len - 1]) == 'W';
    return matters && cell.len < state->last_cell_len && !has_unit;
}

static bool read_value(struct reading_state *state, struct span cell, enum reading reading,
                       double scale, double *value, struct error *err) {
    if (reading == READING_THROTTLE_BITS) {
        char text[NAME_BYTES], *end;
        copy_cell(text, cell);
        unsigned long long bits = strtoull(text, &end, 16);
        *value = end > text && !*end ? (double)(bits & UINT32_MAX) : NAN;
        return true;
    }
    struct span rest, unit;
    enum number_form form = csv_number(cell, value, &rest);
    if (form == NUMBER_AMBIGUOUS && reading_is_meter(reading))
        return fail(err,
                    "the comma in '%.*s' may mark decimals or thousands; save the numbers with a "
                    "decimal point and no grouping",
                    (int)cell.len, cell.at);
    if (form != NUMBER_READ || *value < 0) {
        *value = NAN;
        return true;
    }
    /* A limit may follow, as in "70W / 300W". */
    if (span_split(&rest, " /", &unit) && unit.len)
        scale = power_unit_scale(reading, unit);
    if (isnan(scale) && reading_is_meter(reading) && unit.len)
        copy_cell(state->bad_unit, cell);
    *value *= scale;
    return true;
}

static bool add_row(struct reading_state *state, const struct csv_row *row,
                    const struct reading_columns *set, int64_t at_ns, struct error *err) {
    struct power_row added = {{.at_ns = at_ns}, random_hash(0, row->text)};
    for (enum reading reading = 0; reading < READING_COUNT; reading++)
        if (!read_value(state, cell_of(row, set->columns[reading]), reading, set->scales[reading],
                        &added.sample.values[reading], err))
            return false;
    APPEND(state->rows.items, state->rows.count) = added;
    for (size_t i = 0; i < state->header.width; i++)
        if (state->label_columns[i] != NO_COLUMN)
            power_rows_label(&state->rows, (size_t)state->label_columns[i], row->cells[i]);
    if (set->gpu_number != NO_GPU_NUMBER) {
        char number[16];
        snprintf(number, sizeof number, "%d", set->gpu_number);
        power_rows_label(&state->rows, (size_t)state->gpu_number_column, span_of(number));
    }
    return true;
}

static bool take_row(void *context, const struct csv_row *row, struct error *err) {
    struct reading_state *state = context;
    const struct power_header *header = &state->header;
    struct span time = cell_of(row, header->time_column);
    int64_t at_ns;
    enum timestamp_form form = timestamp_read(&state->times, time, &at_ns, err);
    /* The header comes again, perhaps with other columns; and amd-smi prints notices. */
    if (form == TIMESTAMP_NONE && !take_header(state, row) && row->count >= header->width &&
        !row->unterminated && time.len && isdigit((unsigned char)time.at[0]) &&
        !state->lines_without_time++)
        copy_cell(state->bad_time, time);
    if (form != TIMESTAMP_READ || is_torn(state, row))
        return form != TIMESTAMP_AMBIGUOUS;
    if (header->ambiguous_column != NO_COLUMN)
        return fail(err,
                    "'%s' is one of several such columns; if each is a GPU's, name them "
                    "gpu0_power, gpu1_power and so on, or else keep one",
                    state->ambiguous_name);
    for (size_t i = header->width; i < row->count; i++)
        if (row->cells[i].len && state->lines == 0)
            return fail(err, "the row has more cells than the header; if numbers have decimal "
                             "commas, save the file with semicolons between cells");
    /* A restarted logger may have written on from the middle of a line. */
    if (row->count > header->width && row->cells[header->width].len)
        return true;
    state->last_cell_len = row->cells[row->count - 1].len;
    state->lines++;
    for (size_t i = 0; i < header->set_count; i++)
        if (!add_row(state, row, &header->sets[i], at_ns, err))
            return false;
    return true;
}

static bool check_units(const struct reading_state *state, const char *path, struct error *err) {
    bool has_meter = false, has_counter = false;
    double least_w = NAN, most_w = NAN;
    for (size_t i = 0; i < state->rows.count; i++) {
        const struct sample *sample = &state->rows.items[i].sample;
        double power_w = sample->values[READING_POWER_W];
        has_meter |= sample_has_meter(sample);
        has_counter |= !isnan(sample->values[READING_ENERGY_J]);
        least_w = power_w > 0 ? fmin(least_w, power_w) : least_w;
        most_w = fmax(most_w, power_w);
    }
    if (!has_meter && *state->bad_unit)
        return fail(err,
                    "%s: the unit in '%s' is unknown; give power in W, mW, uW or kW, and energy in "
                    "J, mJ, uJ, kJ, Wh or kWh",
                    path, state->bad_unit);
    if (!has_counter && least_w > most_idle_w && most_w > IMPOSSIBLE_W)
        return fail(
            err, "%s: '%s' is too high for watts; put its unit in the header, as in 'power [mW]'",
            path, state->power_name);
    return true;
}

static bool check_rows(const struct reading_state *state, const char *path, struct error *err) {
    if (state->lines_without_time > state->lines / 100)
        return fail(err,
                    "%s: '%s' is not a time that can be read; write times as YYYY-MM-DD "
                    "HH:MM:SS.mmm or as Unix seconds",
                    path, state->bad_time);
    if (!state->lines)
        return fail(err, "%s has a header but no whole row with a time", path);
    return check_units(state, path, err);
}

bool power_log_read(struct power_log *log, const char *path, bool trusts_ids, struct error *err) {
    *log = (struct power_log){.first_ns = NEVER_NS};
    struct reading_state state = {0};
    struct csv_reader reader = {
        take_header, take_row,
        "a timestamp and a power column, such as power.draw or gpu0_power; it should be UTF-8 text "
        "from nvidia-smi --query-gpu=timestamp,index,power.draw --format=csv, or amd-smi metric -p "
        "-w 1 --csv",
        .context = &state};
    bool ok = csv_read(path, &reader, err) && check_rows(&state, path, err) &&
              (log_devices_add(&log->devices, &state.rows, trusts_ids, err) ||
               fail_within(err, "%s", path));
    for (size_t i = 0; ok && i < log->devices.count; i++) {
        const struct device *device = &log->devices.items[i];
        log->first_ns = min_i64(log->first_ns, device->samples[0].at_ns);
        log->last_ns = max_i64(log->last_ns, device->samples[device->sample_count - 1].at_ns);
    }
    log->in_local_time = state.times.saw_local;
    power_header_fini(&state.header);
    power_rows_fini(&state.rows);
    free(state.label_columns);
    return ok;
}
