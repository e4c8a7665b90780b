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
    struct span text; /* before it was split */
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
    /* If this is set, a quoted cell may span lines. Otherwise a row is a line, and a stray quote
     * spoils one row and not the rest of the file. */
    size_t most_row_bytes;
    const bool *has_enough; /* optional: stops the reading */
};

bool csv_read(const char *path, const struct csv_reader *reader, struct error *err);
/* Only offers the reader the first lines of a file that are not empty. */
void csv_offer_headers(struct span start, const struct csv_reader *reader, int most_lines);
/* Whatever the cell's letter case, spaces, hyphens and underscores; `name` has none. */
bool csv_name_is(struct span cell, const char *name);

enum number_form { NUMBER_MISSING, NUMBER_READ, NUMBER_AMBIGUOUS };

/* Reads "187.80 W", "187,8" or "1,965.0", and leaves what follows the number in `unit`.
 * "1,234" is ambiguous. */
enum number_form csv_number(struct span cell, double *value, struct span *unit);
bool csv_whole_number(struct span cell, double *value, struct error *err);
