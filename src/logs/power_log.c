#include "logs/power_log.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "logs/csv.h"
#include "logs/timestamp.h"

enum { TIME = READING_COUNT, UUID, BUS, INDEX, MODEL, HOST, SOURCE, ROLE_COUNT };
enum { NO_COLUMN = -1, NAME_BYTES = 96, MOST_DEVICES = 4096 };

/* Headers in lower case, without punctuation or unit; the best first. */
static const char *const header_names[ROLE_COUNT] = {
    [TIME] = "timestamp time datetime",
    [READING_POWER_W] = ("powerw powerdraw powerdrawinstant powerdrawaverage socketpower "
                         "currentsocketpower averagesocketpower power"),
    [READING_ENERGY_J] = "energyj totalenergyconsumption",
    [READING_UTILIZATION_PERCENT] = "utilizationpercent utilizationgpu gfxactivity",
    [READING_MEMORY_MIB] = "memoryusedmib memoryused usedvram",
    [READING_CLOCK_MHZ] = "smclockmhz clockscurrentsm clockssm gfx0clk",
    [READING_TEMPERATURE_C] = "temperaturec temperaturegpu hotspot edge",
    [READING_THROTTLE_BITS] =
        "throttlereasons clockseventreasonsactive clocksthrottlereasonsactive",
    [UUID] = "uuid gpuuuid",
    [BUS] = "pcibusid gpubusid",
    [INDEX] = "index gpu",
    [MODEL] = "name gpuname",
    [HOST] = "hostname host node",
    [SOURCE] = "source",
};

struct reading_state {
    struct power_log *log;
    int columns[ROLE_COUNT];
    double header_scales[READING_COUNT];
    size_t width, last_cell_len, rows_without_time, rows;
    char bad_time[NAME_BYTES];
    struct timestamp_reader times;
};

static void copy_cell(char *text, struct span cell) {
    size_t len = cell.len < NAME_BYTES ? cell.len : NAME_BYTES - 1;
    memcpy(text, cell.at, len);
    text[len] = '\0';
}

/* What a unit multiplies by, or `otherwise` for none. */
static double scale_of(struct span unit, double otherwise) {
    static const struct {
        const char *name;
        double scale;
    } units[] = {{"mW", 1e-3}, {"mw", 1e-3}, {"kW", 1e3}, {"kw", 1e3},   {"KW", 1e3}, {"mJ", 1e-3},
                 {"mj", 1e-3}, {"kJ", 1e3},  {"kj", 1e3}, {"GiB", 1024}, {"GHz", 1e3}};
    for (size_t i = 0; unit.len > 1 && i < COUNT_OF(units); i++)
        if (span_is(unit, units[i].name))
            return units[i].scale;
    return unit.len ? 1 : otherwise;
}

/* How good a name `cell` is for a role: 0 is the best, and -1 is none. */
static int rank_of(struct span cell, int role, struct span *unit) {
    struct span name;
    span_split(&cell, "[(", &name);
    *unit = span_of("");
    span_split(&cell, "])", unit);
    char plain[NAME_BYTES];
    size_t len = 0;
    for (size_t i = 0; i < name.len && len + 1 < sizeof plain; i++)
        if (isalnum((unsigned char)name.at[i]))
            plain[len++] = (char)tolower((unsigned char)name.at[i]);
    plain[len] = '\0';
    int rank = 0;
    for (struct span names = span_of(header_names[role]); span_split(&names, " ", &name); rank++)
        if (span_is(name, plain))
            return rank;
    return -1;
}

static bool take_header(void *context, const struct csv_row *row) {
    struct reading_state *state = context, found = *state;
    for (int role = 0; role < ROLE_COUNT; role++) {
        found.columns[role] = NO_COLUMN;
        for (int column = 0, best = INT32_MAX; column < (int)row->count; column++) {
            struct span unit;
            int rank = rank_of(row->cells[column], role, &unit);
            if (rank < 0 || rank >= best)
                continue;
            best = rank;
            found.columns[role] = column;
            if (role < READING_COUNT)
                found.header_scales[role] = scale_of(span_trim(unit), 1);
        }
    }
    if (found.columns[TIME] == NO_COLUMN || (found.columns[READING_POWER_W] == NO_COLUMN &&
                                             found.columns[READING_ENERGY_J] == NO_COLUMN))
        return false;
    *state = found;
    for (state->width = row->count; !row->cells[state->width - 1].len;)
        state->width--;
    return true;
}

static struct span cell_of(const struct reading_state *state, const struct csv_row *row, int role) {
    int column = state->columns[role];
    return column != NO_COLUMN && (size_t)column < row->count ? row->cells[column] : span_of("");
}

/* A killed logger can stop in the middle of a number, and "70" is not "700.00 W". */
static bool is_torn(const struct reading_state *state, const struct csv_row *row) {
    if (row->count < state->width)
        return true;
    int last = (int)row->count - 1;
    struct span cell = row->cells[last];
    bool matters = last == state->columns[READING_POWER_W] ||
                   last == state->columns[READING_ENERGY_J] || last == state->columns[TIME] ||
                   last == state->columns[UUID];
    bool has_unit = cell.len && toupper((unsigned char)cell.at[cell.len - 1]) == 'W';
    return row->unterminated && matters && cell.len < state->last_cell_len && !has_unit;
}

static bool read_value(const struct reading_state *state, struct span cell, enum reading reading,
                       double *value, struct error *err) {
    if (reading == READING_THROTTLE_BITS) {
        char text[NAME_BYTES], *end;
        copy_cell(text, cell);
        unsigned long long bits = strtoull(text, &end, 16);
        *value = end > text && !*end ? (double)(bits & UINT32_MAX) : NAN;
        return true;
    }
    struct span unit;
    enum number_form form = csv_number(cell, value, &unit);
    *value = form == NUMBER_READ && *value >= 0
                 ? *value * scale_of(unit, state->header_scales[reading])
                 : NAN;
    if (form == NUMBER_AMBIGUOUS && (reading == READING_POWER_W || reading == READING_ENERGY_J))
        return fail(err,
                    "the comma in '%.*s' may mark decimals or thousands; save the numbers with a "
                    "decimal point and no grouping",
                    (int)cell.len, cell.at);
    return true;
}

static struct device *device_of(struct reading_state *state, const struct csv_row *row) {
    char uuid[3 * NAME_BYTES], bus[NAME_BYTES], model[NAME_BYTES], host[NAME_BYTES],
        source[NAME_BYTES];
    double number;
    bool indexed =
        csv_number(cell_of(state, row, INDEX), &number, &(struct span){0}) == NUMBER_READ;
    int index = indexed && number >= 0 && number < MOST_DEVICES ? (int)number : -1;
    copy_cell(uuid, cell_of(state, row, UUID));
    copy_cell(model, cell_of(state, row, MODEL));
    copy_cell(host, cell_of(state, row, HOST));
    copy_cell(source, cell_of(state, row, SOURCE));
    copy_cell(bus, cell_of(state, row, indexed ? INDEX : BUS));
    /* Only a UUID is unique across hosts. */
    if (!*uuid || *uuid == '[' || !strcmp(uuid, "N/A"))
        snprintf(uuid, sizeof uuid, "%s%s%s", host, *host ? ":" : "", *bus ? bus : "0");
    return devices_get(&state->log->devices,
                       &(struct device_name){uuid, *source ? source : "log", model, host, index});
}

static bool take_row(void *context, const struct csv_row *row, struct error *err) {
    struct reading_state *state = context;
    struct sample sample;
    struct span time = cell_of(state, row, TIME);
    enum timestamp_form form = timestamp_read(&state->times, time, &sample.at_ns, err);
    /* The header comes again, perhaps with other columns; and amd-smi prints notices. */
    if (form == TIMESTAMP_NONE && !take_header(state, row) && row->count >= state->width &&
        !row->unterminated && time.len && isdigit((unsigned char)time.at[0]) &&
        !state->rows_without_time++)
        copy_cell(state->bad_time, time);
    if (form != TIMESTAMP_READ || is_torn(state, row))
        return form != TIMESTAMP_AMBIGUOUS;
    for (size_t i = state->width; i < row->count; i++)
        if (row->cells[i].len && state->rows == 0)
            return fail(err, "the row has more cells than the header; if numbers have decimal "
                             "commas, save the file with semicolons between cells");
    /* A restarted logger may have written on from the middle of a line. */
    if (row->count > state->width && row->cells[state->width].len)
        return true;
    state->last_cell_len = row->cells[row->count - 1].len;
    state->rows++;
    for (enum reading reading = 0; reading < READING_COUNT; reading++)
        if (!read_value(state, cell_of(state, row, (int)reading), reading, &sample.values[reading],
                        err))
            return false;
    device_add_sample(device_of(state, row), &sample);
    return state->log->devices.count < MOST_DEVICES ||
           fail(err, "there are over %d devices; check the index or uuid column", MOST_DEVICES);
}

static int by_time(const void *left, const void *right) {
    const struct sample *a = left, *b = right;
    return (a->at_ns > b->at_ns) - (a->at_ns < b->at_ns);
}

/* amd-smi writes whole seconds, so two samples can share one. Their power is averaged. */
static void put_in_order(struct device *device) {
    struct sample *samples = device->samples;
    for (size_t i = 1; i < device->sample_count; i++) {
        if (samples[i].at_ns < samples[i - 1].at_ns) {
            qsort(samples, device->sample_count, sizeof *samples, by_time);
            break;
        }
    }
    size_t kept = 0;
    for (size_t first = 0, end; first < device->sample_count; first = end) {
        double total_w = 0, known = 0;
        for (end = first; end < device->sample_count && samples[end].at_ns == samples[first].at_ns;
             end++) {
            known += !isnan(samples[end].values[READING_POWER_W]);
            total_w += fmax(samples[end].values[READING_POWER_W], 0);
        }
        samples[kept] = samples[first];
        samples[kept++].values[READING_POWER_W] = known > 0 ? total_w / known : NAN;
    }
    device->sample_count = kept;
}

/* Several GPUs' rows come in a bunch at each tick. */
static bool comes_in_bunches(const struct device *device) {
    const struct sample *samples = device->samples;
    size_t count = device->sample_count, close = 0;
    int64_t mean_gap_ns = (samples[count - 1].at_ns - samples[0].at_ns) / (int64_t)count;
    for (size_t i = 1; i < count; i++)
        close += llabs(samples[i].at_ns - samples[i - 1].at_ns) <=
                         min_i64(mean_gap_ns / 4, 50 * NS_PER_MS)
                     ? 1
                     : 0;
    return close * 3 > count;
}

/* Whether, in a file that is mostly in order, a long stretch goes over times already covered. */
static bool covers_times_twice(const struct device *device) {
    enum { LONG_STRETCH = 8 };
    int64_t earliest_ns = NEVER_NS, latest_ns = 0;
    size_t stretch = 0, steps_back = 0, longest = 0;
    for (size_t i = 0; i < device->sample_count; i++) {
        int64_t at_ns = device->samples[i].at_ns;
        steps_back += i && at_ns < device->samples[i - 1].at_ns ? 1 : 0;
        stretch = at_ns > earliest_ns && at_ns < latest_ns ? stretch + 1 : 0;
        longest = stretch > longest ? stretch : longest;
        if (i + 1 < device->sample_count && device->samples[i + 1].at_ns >= at_ns)
            continue;
        /* An ascending run ends here, and later ones are held against it. */
        size_t first = i;
        while (first && device->samples[first - 1].at_ns <= device->samples[first].at_ns)
            first--;
        earliest_ns = min_i64(earliest_ns, device->samples[first].at_ns);
        latest_ns = max_i64(latest_ns, at_ns);
    }
    return longest >= LONG_STRETCH && steps_back < device->sample_count / LONG_STRETCH;
}

static bool check_rows(const struct reading_state *state, const char *path, struct error *err) {
    if (state->rows_without_time > state->rows / 100)
        return fail(err,
                    "%s: '%s' is not a time that can be read; write times as YYYY-MM-DD "
                    "HH:MM:SS.mmm or as Unix seconds",
                    path, state->bad_time);
    if (!state->rows)
        return fail(err, "%s has a header but no whole row with a time", path);
    if (state->columns[UUID] == NO_COLUMN && state->columns[INDEX] == NO_COLUMN &&
        state->columns[BUS] == NO_COLUMN && comes_in_bunches(&state->log->devices.items[0]))
        return fail(
            err, "%s seems to hold several GPUs, and no column tells them apart; log the index too",
            path);
    return true;
}

bool power_log_read(struct power_log *log, const char *path, struct error *err) {
    *log = (struct power_log){.first_ns = NEVER_NS};
    struct reading_state state = {.log = log};
    struct csv_reader reader = {
        take_header, take_row,
        "a timestamp and a power column; it should be UTF-8 text from nvidia-smi "
        "--query-gpu=timestamp,index,power.draw --format=csv, or amd-smi metric -p -w 1 --csv",
        .context = &state};
    if (!csv_read(path, &reader, err) || !check_rows(&state, path, err))
        return false;
    for (size_t i = 0; i < log->devices.count; i++) {
        struct device *device = &log->devices.items[i];
        if (covers_times_twice(device))
            return fail(err,
                        "%s covers the same times twice for %s, as if two hosts' logs were joined; "
                        "read them apart, or log the uuid too",
                        path, device_label(device).text);
        put_in_order(device);
        log->first_ns = min_i64(log->first_ns, device->samples[0].at_ns);
        log->last_ns = max_i64(log->last_ns, device->samples[device->sample_count - 1].at_ns);
    }
    log->in_local_time = state.times.saw_local;
    return true;
}
