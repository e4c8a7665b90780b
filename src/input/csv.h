/* CSV as people save it: any of four separators, a title above the header, empty rows, gzip. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

enum { CSV_MAX_LINE_BYTES = 1 << 20 };

struct csv_row {
    const struct span *cells; /* trimmed */
    size_t count;
    struct span text; /* before it was split */
    int64_t line;
    bool unterminated; /* the file ends within it, so it may be torn */
};

struct csv_reader {
    /* Gets each line, split at each separator in turn, until it accepts one as the header. */
    bool (*take_header)(void *context, const struct csv_row *row);
    /* Then gets every line that is not empty. */
    bool (*take_row)(void *context, const struct csv_row *row, struct error *err);
    const char *wanted_header; /* for the message when there is none */
    void *context;
    /* If this is set, a quoted cell may span lines. Otherwise a row is a line, and a stray quote
     * spoils one row and not the rest of the file. */
    size_t most_row_bytes;
    const bool *has_enough; /* optional: stops the reading */
};

bool csv_read(const char *path, const struct csv_reader *reader, struct error *err);
/* Looks for the header in a file's first non-empty lines, and reads no rows. */
void csv_offer_headers(struct span start, const struct csv_reader *reader, int most_lines);
/* Ignores the cell's case, spaces, hyphens and underscores. `name` is lower case, without any. */
bool csv_name_is(struct span cell, const char *name);

enum number_form { NUMBER_MISSING, NUMBER_READ, NUMBER_AMBIGUOUS };

/* Reads "187.80 W", "187,8" or "1,965.0", and leaves what follows the number in `unit`.
 * "1,234" is ambiguous. */
enum number_form csv_number(struct span cell, double *value, struct span *unit);
bool csv_whole_number(struct span cell, double *value, struct error *err);
