#include "input/power_log.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "input/gpu_columns.h"
#include "input/log_devices.h"
#include "input/timestamp.h"

enum { NAME_BYTES = 96, MOST_LABEL_COLUMNS = 512, MOST_TORN_LINES = 2 };

/* No GPU idles above this many watts, so a log that always does is in milliwatts. */
static const double most_idle_w = 2000;
/* No GPU works on fewer watts, so a log that never reaches this is in kilowatts. */
static const double least_busy_w = 2;

struct reading_state {
    struct power_header header;
    struct power_rows rows;
    int *label_columns;    /* for each header column, its place in `rows`, or NO_COLUMN */
    int gpu_number_column; /* the place of a wide log's GPU numbers */
    size_t last_cell_len, lines, skipped_lines;
    struct error first_skip;
    int index_column;
    struct span *filled_cells; /* room for a row that lacks its time */
    char bad_unit[NAME_BYTES], ambiguous_name[NAME_BYTES], stray_name[NAME_BYTES];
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
    copy_cell(state->stray_name, cell_of(row, header.stray_column));
    state->filled_cells = resize(state->filled_cells, header.width, sizeof(struct span));
    state->index_column = NO_COLUMN;
    for (size_t i = 0; i < header.width; i++)
        if (header.roles[i] == LABEL_INDEX)
            state->index_column = (int)i;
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
    if (!row->unterminated || row->count > header->width)
        return false;
    int last = (int)row->count - 1;
    struct span cell = row->cells[last];
    bool matters = last == header->time_column || header->roles[last] < LABEL_MODEL;
    for (const struct reading_columns *set = header->sets; set < header->sets + header->set_count;
         set++) {
        matters |= last == set->columns[READING_ENERGY_J];
        for (size_t i = 0; i < set->power_count; i++)
            matters |= last == set->powers[i].column;
    }
    bool has_unit = cell.len && toupper((unsigned char)cell.at[cell.len - 1]) == 'W';
    return matters && cell.len < state->last_cell_len && !has_unit;
}

/* Whether the point in "300.000" mW, or in "1.200" W where commas are kept for decimals, may group
 * thousands. */
static bool may_be_grouped(const struct csv_row *row, struct span cell, double scale) {
    char text[NAME_BYTES];
    copy_cell(text, cell);
    size_t whole = strspn(text, "0123456789");
    return whole && *text != '0' && whole <= 3 && text[whole] == '.' &&
           strspn(text + whole + 1, "0123456789") == 3 &&
           (scale < 1 || memchr(row->text.at, ';', row->text.len) ||
            memchr(row->text.at, '\t', row->text.len));
}

static bool read_value(struct reading_state *state, const struct csv_row *row, int column,
                       enum reading reading, double scale, double *value, struct error *err) {
    struct span cell = cell_of(row, column);
    *value = NAN;
    if (!cell.len)
        return true;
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
    if (reading == READING_POWER_W && *value < least_busy_w && may_be_grouped(row, cell, scale))
        return fail(err,
                    "'%.*s' is too low for a GPU, unless its point marks thousands; save the "
                    "numbers with no grouping",
                    (int)cell.len, cell.at);
    return true;
}

/* Where the best power column has no reading, takes the next that has one. */
static bool read_spare_power(struct reading_state *state, const struct csv_row *row,
                             const struct reading_columns *set, double *watts, struct error *err) {
    for (size_t i = 1; i < set->power_count && !is_power(*watts); i++) {
        const struct power_column *spare = &set->powers[i];
        /* Two columns with one name may be different GPUs', so neither can stand in. */
        if (i + 1 < set->power_count && spare[1].rank == spare->rank &&
            spare[1].scale == spare->scale)
            break;
        double spare_w;
        if (!read_value(state, row, spare->column, READING_POWER_W, spare->scale, &spare_w, err))
            return false;
        *watts = is_power(spare_w) || isnan(*watts) ? spare_w : *watts;
    }
    return true;
}

static bool add_row(struct reading_state *state, const struct csv_row *row,
                    const struct reading_columns *set, int64_t at_ns, struct error *err) {
    struct power_row added = {{.at_ns = at_ns}, random_hash((uint64_t)at_ns, row->text)};
    for (enum reading reading = 0; reading < READING_COUNT; reading++)
        if (!read_value(state, row, set->columns[reading], reading, set->scales[reading],
                        &added.sample.values[reading], err))
            return false;
    if (!read_spare_power(state, row, set, &added.sample.values[READING_POWER_W], err))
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

/* Some loggers write the time once per tick, and leave it blank or out in the later rows of the
 * tick. A rising GPU index tells such rows from a footer or a torn line. */
static bool continues_tick(struct reading_state *state, const struct csv_row *row,
                           struct csv_row *filled) {
    const struct power_header *header = &state->header;
    *filled = *row;
    if (!state->lines || state->index_column == NO_COLUMN ||
        state->label_columns[state->index_column] == NO_COLUMN)
        return false;
    if (header->time_column == 0 && row->count + 1 == header->width) {
        state->filled_cells[0] = span_of("");
        memcpy(state->filled_cells + 1, row->cells, row->count * sizeof *row->cells);
        filled->cells = state->filled_cells;
        filled->count++;
    }
    char index[NAME_BYTES];
    copy_cell(index, cell_of(filled, state->index_column));
    const struct label_column *indices =
        &state->rows.columns[state->label_columns[state->index_column]];
    int before = gpu_index_in(label_text(indices, state->rows.count - 1));
    return !cell_of(filled, header->time_column).len && before >= 0 && gpu_index_in(index) > before;
}

/* A data row has a number; a comment, or a notice from amd-smi, has none. */
static bool has_number(const struct csv_row *row) {
    for (size_t i = 0; i < row->count && !span_starts(row->text, "#"); i++)
        if (row->cells[i].len && isdigit((unsigned char)row->cells[i].at[0]))
            return true;
    return false;
}

/* There is no telling which cell is missing or extra, so none of the row can be trusted. */
static const char *width_fault(const struct power_header *header, const struct csv_row *row) {
    for (size_t i = header->width; i < row->count; i++)
        if (row->cells[i].len)
            return "has more cells than the header; give every column a name, or if numbers have "
                   "decimal commas, save the file with semicolons between cells";
    return row->count < header->width
               ? "has fewer cells than the header; fill in the missing ones, or remove such rows"
               : NULL;
}

/* An unterminated last line is the mark of a killed logger, and is not counted as skipped. */
static bool skip_row(struct reading_state *state, const struct csv_row *row, struct span text,
                     const char *fault) {
    if (!row->unterminated && !state->skipped_lines++)
        error_set(&state->first_skip, ERROR_INPUT, "line %" PRId64 ": '%.*s' %s", row->line,
                  text.len < NAME_BYTES ? (int)text.len : NAME_BYTES, text.at, fault);
    return true;
}

static bool take_row(void *context, const struct csv_row *row, struct error *err) {
    struct reading_state *state = context;
    const struct power_header *header = &state->header;
    struct span time = cell_of(row, header->time_column);
    struct csv_row filled;
    int64_t at_ns;
    enum timestamp_form form = timestamp_read(&state->times, time, &at_ns, err);
    if (form == TIMESTAMP_AMBIGUOUS)
        return false;
    if (form == TIMESTAMP_NONE) {
        /* The header comes again, perhaps with other columns. */
        if (take_header(state, row) || !has_number(row))
            return true;
        if (!continues_tick(state, row, &filled))
            return skip_row(state, row, time,
                            "is not a time that can be read; give every row one, as YYYY-MM-DD "
                            "HH:MM:SS.mmm or as Unix seconds");
        row = &filled;
        at_ns = state->times.previous_ns;
    }
    const char *fault = width_fault(header, row);
    if (fault)
        return skip_row(state, row, row->text, fault);
    if (is_torn(state, row))
        return true;
    if (header->ambiguous_column != NO_COLUMN)
        return fail(err,
                    "'%s' is one of several such columns; if each is a GPU's, name them "
                    "gpu0_power, gpu1_power and so on, or else keep one",
                    state->ambiguous_name);
    if (header->stray_column != NO_COLUMN)
        return fail(
            err,
            "the column '%s' seems to be of a GPU whose power was not found; name the GPUs' "
            "power gpu0_power, gpu1_power and so on, or else remove the column",
            state->stray_name);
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
    if (!has_counter && most_w > 0 && most_w < least_busy_w)
        return fail(err,
                    "%s: '%s' never reaches %g W, which is too low for a GPU; put its true unit in "
                    "the header, as in 'power [kW]'",
                    path, state->power_name, least_busy_w);
    return true;
}

static bool check_rows(const struct reading_state *state, const char *path, struct error *err) {
    /* A restarted logger tears a line or two; more skipped lines may be all of one GPU's rows. */
    if (state->skipped_lines > MOST_TORN_LINES || state->skipped_lines * 10 > state->lines)
        return fail(err, "%s, %s (unreadable rows: %zu)", path, state->first_skip.message,
                    state->skipped_lines);
    if (!state->lines)
        return fail(err, "%s has a header but no whole row with a time", path);
    return check_units(state, path, err);
}

bool power_log_read(struct power_log *log, const char *path, bool trusts_ids, struct error *err) {
    *log = (struct power_log){.first_ns = NEVER_NS};
    struct reading_state state = {0};
    struct csv_reader reader = {.take_header = take_header,
                                .take_row = take_row,
                                .wanted_header =
                                    "a timestamp and a power column, such as power.draw or "
                                    "gpu0_power; it should be UTF-8 text "
                                    "from nvidia-smi --query-gpu=timestamp,index,power.draw "
                                    "--format=csv, or amd-smi metric -p "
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
    free(state.filled_cells);
    return ok;
}
