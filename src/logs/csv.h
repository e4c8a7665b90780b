/* Tables as people save them: any of four separators, a title above the header, empty rows, gzip.
 */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

enum { CSV_MAX_LINE_BYTES = 1 << 20 };

struct csv_row {
    const struct span *cells; /* trimmed */
    size_t count;
    int64_t line;
    bool unterminated; /* the file ends within it, so it may be torn */
};

struct csv_reader {
    /* Is offered each line, split each way, until it takes one for the header. */
    bool (*take_header)(void *context, const struct csv_row *row);
    /* Then gets every line that is not empty. */
    bool (*take_row)(void *context, const struct csv_row *row, struct error *err);
    const char *wanted_header; /* for the message when there is none */
    void *context;
};

/* A row is a line: a stray quote then spoils one row, not the rest of the file. */
bool csv_read(const char *path, const struct csv_reader *reader, struct error *err);

enum number_form { NUMBER_MISSING, NUMBER_READ, NUMBER_AMBIGUOUS };

/* Reads "187.80 W", "187,8" or "1,965.0", and leaves what follows the number in `unit`.
 * "1,234" is ambiguous. */
enum number_form csv_number(struct span cell, double *value, struct span *unit);
