#include "input/power_header.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/memory.h"

enum { NAME_BYTES = 96, UNNAMED_RANK = 50, UNKNOWN_UNIT_RANK = 100, NO_RANK = INT32_MAX };

/* Names are in lower case, without punctuation; the best first. Each may follow "gpu", and a
 * reading's may end in a unit. */
static const char time_names[] = "timestamp time datetime";
static const char *const reading_names[READING_COUNT] = {
    [READING_POWER_W] = ("powerdraw powerdrawinstant powerdrawaverage socketpower "
                         "currentsocketpower averagesocketpower powerusage power watts"),
    [READING_ENERGY_J] = "energyj totalenergyconsumption",
    [READING_UTILIZATION_PERCENT] = "utilizationgpu gfxactivity utilization util",
    [READING_MEMORY_MIB] = "memoryused usedvram memused",
    [READING_CLOCK_MHZ] = "smclock clockscurrentsm clockssm gfx0clk",
    [READING_TEMPERATURE_C] = "temperaturegpu hotspot edge temperature temp",
    [READING_THROTTLE_BITS] =
        "throttlereasons clockseventreasonsactive clocksthrottlereasonsactive",
};
static const char *const label_names[LABEL_UNKNOWN] = {
    [LABEL_UUID] = "uuid",
    [LABEL_HOST] = "hostname host node nodename",
    [LABEL_INDEX] = "index gpu gpuid gpuidx deviceindex deviceid card",
    [LABEL_ADDRESS] = "pcibusid busid bdf serial",
    [LABEL_DEVICE] = "device",
    [LABEL_MODEL] = "name",
    [LABEL_SOURCE] = "source",
};

static const struct unit {
    enum reading reading;
    const char *names; /* in any letter case */
    double scale;
} units[] = {
    {READING_POWER_W, "W watt watts", 1},
    {READING_POWER_W, "mW milliwatts", 1e-3},
    {READING_POWER_W, "uW \u00b5W \u03bcW microwatts", 1e-6},
    {READING_POWER_W, "kW kilowatts", 1e3},
    {READING_ENERGY_J, "J joules", 1},
    {READING_ENERGY_J, "mJ millijoules", 1e-3},
    {READING_ENERGY_J, "uJ \u00b5J \u03bcJ microjoules", 1e-6},
    {READING_ENERGY_J, "kJ", 1e3},
    {READING_ENERGY_J, "Wh", 3600},
    {READING_ENERGY_J, "kWh", 3.6e6},
    {READING_UTILIZATION_PERCENT, "% percent pct", 1},
    {READING_MEMORY_MIB, "MiB MB", 1},
    {READING_MEMORY_MIB, "GiB GB", 1024},
    {READING_MEMORY_MIB, "B bytes", 1.0 / (1 << 20)},
    {READING_CLOCK_MHZ, "MHz", 1},
    {READING_CLOCK_MHZ, "GHz", 1e3},
    {READING_CLOCK_MHZ, "Hz", 1e-6},
    {READING_TEMPERATURE_C, "C \u00b0C celsius", 1},
};

double power_unit_scale(enum reading reading, struct span unit) {
    if (span_is(unit, "MJ")) /* mega, or milli in a file that was put in capitals */
        return NAN;
    for (const struct unit *row = units; row < units + COUNT_OF(units); row++)
        for (struct span names = span_of(row->names), name;
             row->reading == reading && span_split(&names, " ", &name);)
            if (name.len == unit.len && !strncasecmp(name.at, unit.at, unit.len))
                return row->scale;
    return NAN;
}

/* "GPU 2 Power (W)" is the name "gpu2power" and the unit "W". */
struct heading {
    char name[NAME_BYTES];
    struct span unit;
};

static bool has_digit(struct span text) {
    while (text.len && !isdigit((unsigned char)text.at[0]))
        text = span_after(text, 1);
    return text.len;
}

static void add_to_name(struct heading *heading, struct span text) {
    for (size_t i = 0, len = strlen(heading->name); i < text.len && len + 1 < NAME_BYTES; i++)
        if (isalnum((unsigned char)text.at[i]))
            heading->name[len++] = (char)tolower((unsigned char)text.at[i]);
}

static struct heading heading_of(struct span cell) {
    struct heading heading = {.unit = span_of("")};
    struct span part;
    span_split(&cell, "[(", &part);
    add_to_name(&heading, part);
    /* A part with a digit may number a GPU, so it belongs to the name even inside brackets. */
    while (span_split(&cell, "[]()", &part))
        if (has_digit(part))
            add_to_name(&heading, part);
        else if (!heading.unit.len)
            heading.unit = span_trim(part);
    return heading;
}

static struct span without_gpu(struct span name) {
    return span_starts(name, "gpu") ? span_after(name, strlen("gpu")) : name;
}

/* What a heading claims to be. */
struct claim {
    enum reading reading;
    int rank, gpu_number;
    double scale;
};

static bool claims_reading(const struct heading *heading, struct claim *claim) {
    struct span name = without_gpu(span_of(heading->name)), known;
    for (claim->reading = 0; claim->reading < READING_COUNT; claim->reading++) {
        claim->rank = 0;
        for (struct span names = span_of(reading_names[claim->reading]);
             span_split(&names, " ", &known); claim->rank++) {
            if (name.len < known.len || memcmp(name.at, known.at, known.len) != 0)
                continue;
            struct span ending = span_after(name, known.len);
            struct span unit = ending.len ? ending : heading->unit;
            claim->scale = unit.len ? power_unit_scale(claim->reading, unit) : 1;
            if (!ending.len || !isnan(claim->scale))
                return true;
        }
    }
    return false;
}

/* Makes "gpu2power", "powergpu2" or "power2" into "power", and returns the 2. */
static int take_gpu_number(struct heading *heading) {
    char *name = heading->name, *from = name + strcspn(name, "0123456789"), *to;
    long number = strtol(from, &to, 10);
    if (to == from || to - from > 3)
        return NO_GPU_NUMBER;
    if (from - name >= 3 && !strncmp(from - 3, "gpu", 3))
        from -= 3;
    memmove(from, to, strlen(to) + 1);
    return (int)number;
}

/* "gpu2_w" and "GPU 2 (W)" have only a unit to say what they are. */
static bool claims_power_by_unit(const struct heading *heading, struct claim *claim) {
    claim->reading = READING_POWER_W;
    claim->rank = UNNAMED_RANK;
    claim->scale =
        power_unit_scale(READING_POWER_W, *heading->name ? span_of(heading->name) : heading->unit);
    return !isnan(claim->scale);
}

static bool read_claim(struct heading heading, struct claim *claim) {
    bool names_gpu = strstr(heading.name, "gpu");
    claim->gpu_number = NO_GPU_NUMBER;
    if (claims_reading(&heading, claim))
        return true;
    claim->gpu_number = take_gpu_number(&heading);
    return claim->gpu_number != NO_GPU_NUMBER &&
           (claims_reading(&heading, claim) ||
            (names_gpu && claims_power_by_unit(&heading, claim)));
}

static struct reading_columns *set_of(struct power_header *header, int gpu_number) {
    for (size_t i = 0; i < header->set_count; i++)
        if (header->sets[i].gpu_number == gpu_number)
            return &header->sets[i];
    struct reading_columns set = {.gpu_number = gpu_number};
    for (enum reading reading = 0; reading < READING_COUNT; reading++) {
        set.columns[reading] = NO_COLUMN;
        set.ranks[reading] = NO_RANK;
    }
    APPEND(header->sets, header->set_count) = set;
    return &header->sets[header->set_count - 1];
}

static void add_power_column(struct reading_columns *set, struct power_column added) {
    if (set->power_count == MOST_POWER_COLUMNS)
        return;
    size_t at = set->power_count++;
    for (; at && set->powers[at - 1].rank > added.rank; at--)
        set->powers[at] = set->powers[at - 1];
    set->powers[at] = added;
}

static void take_claim(struct power_header *header, struct claim claim, int column) {
    struct reading_columns *set = set_of(header, claim.gpu_number);
    enum reading reading = claim.reading;
    int rank = claim.rank + (isnan(claim.scale) ? UNKNOWN_UNIT_RANK : 0);
    if (reading == READING_POWER_W)
        add_power_column(set, (struct power_column){column, rank, claim.scale});
    set->repeated[reading] |= rank == set->ranks[reading] && claim.scale == set->scales[reading];
    if (rank >= set->ranks[reading])
        return;
    set->columns[reading] = column;
    set->scales[reading] = claim.scale;
    set->ranks[reading] = rank;
    set->repeated[reading] = false;
}

static enum label_role role_of(const struct heading *heading) {
    struct span name = span_of(heading->name);
    if (heading->unit.len || span_is_among(name, time_names))
        return LABEL_NONE;
    for (enum label_role role = 0; role < LABEL_UNKNOWN; role++)
        if (span_is_among(name, label_names[role]) ||
            span_is_among(without_gpu(name), label_names[role]))
            return role;
    return LABEL_UNKNOWN;
}

static int meter_column(const struct reading_columns *set) {
    int power = set->columns[READING_POWER_W];
    return power != NO_COLUMN ? power : set->columns[READING_ENERGY_J];
}

/* Keeps the numbered sets that have a meter, or else the plain one. */
static void choose_sets(struct power_header *header) {
    struct reading_columns plain = *set_of(header, NO_GPU_NUMBER);
    size_t kept = 0;
    bool counts_from_0 = false;
    for (const struct reading_columns *set = header->sets; set < header->sets + header->set_count;
         set++) {
        if (set->gpu_number == NO_GPU_NUMBER || meter_column(set) == NO_COLUMN)
            continue;
        counts_from_0 |= set->gpu_number == 0;
        header->sets[kept++] = *set;
    }
    /* Beside a column for GPU 0, an unnumbered one is a total. Beside "power.1" it may be GPU 0. */
    header->ambiguous_column = kept && !counts_from_0 ? meter_column(&plain) : NO_COLUMN;
    if (!kept && meter_column(&plain) != NO_COLUMN)
        header->sets[kept++] = plain;
    header->set_count = kept;
    for (size_t i = 0; i < kept; i++)
        for (enum reading reading = 0; reading < READING_COUNT; reading++)
            if (reading_is_meter(reading) && header->sets[i].repeated[reading])
                header->ambiguous_column = header->sets[i].columns[reading];
}

static bool mentions(const struct heading *heading, const char *list) {
    for (struct span words = span_of(list), word; span_split(&words, " ", &word);)
        if (memmem(heading->name, strlen(heading->name), word.at, word.len))
            return true;
    return false;
}

/* Whether a wide log's column seems to be of a GPU whose power no set holds. */
static bool is_stray(const struct power_header *header, struct heading heading) {
    bool names_gpu = mentions(&heading, "gpu card cuda");
    bool names_power = mentions(&heading, "power watt pwr") ||
                       !isnan(power_unit_scale(READING_POWER_W, heading.unit));
    if (mentions(&heading, "cpu dram package psu") || !(names_gpu || names_power))
        return false;
    int number = take_gpu_number(&heading);
    /* With a second number, as in "node1_gpu0_power", the first is not the GPU's. */
    if (names_gpu && names_power && has_digit(span_of(heading.name)))
        return true;
    for (size_t i = 0; i < header->set_count; i++)
        if (header->sets[i].gpu_number == number)
            return false;
    return number != NO_GPU_NUMBER;
}

static int find_stray_column(const struct power_header *header, const struct csv_row *row) {
    bool is_wide = header->set_count && header->sets[0].gpu_number != NO_GPU_NUMBER;
    for (size_t column = 0; is_wide && column < header->width; column++)
        if (is_stray(header, heading_of(row->cells[column])))
            return (int)column;
    return NO_COLUMN;
}

static int find_time_column(const struct csv_row *row) {
    for (struct span names = span_of(time_names), name; span_split(&names, " ", &name);)
        for (size_t column = 0; column < row->count; column++) {
            struct heading heading = heading_of(row->cells[column]);
            if (span_is(name, heading.name))
                return (int)column;
        }
    return NO_COLUMN;
}

bool power_header_init(struct power_header *header, const struct csv_row *row) {
    *header = (struct power_header){find_time_column(row), .width = row->count};
    if (header->time_column == NO_COLUMN)
        return false;
    while (!row->cells[header->width - 1].len)
        header->width--;
    header->roles = alloc_zeroed(header->width, sizeof *header->roles);
    for (size_t column = 0; column < header->width; column++) {
        struct heading heading = heading_of(row->cells[column]);
        struct claim claim;
        bool is_reading = read_claim(heading, &claim);
        header->roles[column] = is_reading ? LABEL_NONE : role_of(&heading);
        if (is_reading)
            take_claim(header, claim, (int)column);
    }
    choose_sets(header);
    header->stray_column = find_stray_column(header, row);
    if (!header->set_count)
        power_header_fini(header);
    return header->set_count;
}

void power_header_fini(struct power_header *header) {
    free(header->roles);
    free(header->sets);
    *header = (struct power_header){0};
}
