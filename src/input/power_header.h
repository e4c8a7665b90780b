/* What a power log's header says: which columns hold readings, in what units, and of which GPU. */
#pragma once

#include "input/csv.h"
#include "recording/devices.h"

enum { NO_COLUMN = -1, NO_GPU_NUMBER = -1, MOST_POWER_COLUMNS = 8 };

/* What a column that holds no reading says about its row's GPU. */
enum label_role {
    LABEL_UUID,
    LABEL_HOST,
    LABEL_INDEX,
    LABEL_ADDRESS, /* a bus ID or serial number */
    LABEL_DEVICE,  /* an index, or else a kind of device */
    LABEL_MODEL,
    LABEL_SOURCE,
    LABEL_UNKNOWN,
    LABEL_NONE, /* the time, or a quantity */
};

/* One GPU's columns. A wide log has a set for each GPU; any other has one, with no number. */
struct reading_columns {
    int gpu_number;
    int columns[READING_COUNT];
    double scales[READING_COUNT]; /* to our unit; NaN if the header's unit is unknown */
    int ranks[READING_COUNT];     /* of the columns' names; lower is better */
    bool repeated[READING_COUNT]; /* another column has as good a claim */
    /* Every power column, the best first, since a GPU may fill only some of them. */
    struct power_column {
        int column, rank;
        double scale;
    } powers[MOST_POWER_COLUMNS];
    size_t power_count;
};

struct power_header {
    int time_column;
    size_t width;
    enum label_role *roles; /* of each column */
    struct reading_columns *sets;
    size_t set_count;
    int ambiguous_column; /* one of several that may be different GPUs', or NO_COLUMN */
    int stray_column;     /* in a wide log, one of a GPU that has no set, or NO_COLUMN */
};

/* False if the row is not the header of a power log. */
bool power_header_init(struct power_header *header, const struct csv_row *row);
void power_header_fini(struct power_header *header);
/* The factor that turns a reading in `unit` into our unit, or NaN. */
double power_unit_scale(enum reading reading, struct span unit);
