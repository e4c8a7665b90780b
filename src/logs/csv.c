#include "logs/csv.h"

#include <csv.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <zlib.h>

#include "base/memory.h"

enum { BLOCK_BYTES = 1 << 18, MOST_CELLS = 4096, MOST_LINES_ABOVE_HEADER = 1000 };

struct table {
    const struct csv_reader *reader;
    struct csv_parser parser;
    bool has_header;
    struct buf text; /* of the cells; it has room for the whole line, so it does not move */
    struct span cells[MOST_CELLS];
    struct csv_row row;
};

static void on_cell(void *bytes, size_t len, void *context) {
    struct table *table = context;
    struct span cell = {table->text.at + table->text.len, len};
    buf_add(&table->text, (struct span){bytes, len});
    if (table->row.count < MOST_CELLS)
        table->cells[table->row.count++] = span_trim(cell);
}

static void split(struct table *table, struct span line) {
    table->text.len = table->row.count = 0;
    buf_reserve(&table->text, line.len + 1);
    csv_parse(&table->parser, line.at, line.len, on_cell, NULL, table);
    csv_fini(&table->parser, on_cell, NULL, table);
}

static bool take_line(struct table *table, struct span line, struct error *err) {
    const struct csv_reader *reader = table->reader;
    line = span_without_bom(line);
    if (table->has_header) {
        split(table, line);
        return !span_trim(buf_span(&table->text)).len ||
               reader->take_row(reader->context, &table->row, err);
    }
    for (const char *separator = ",;\t|"; *separator && !table->has_header; separator++) {
        csv_set_delim(&table->parser, (unsigned char)*separator);
        split(table, line);
        table->has_header =
            !memchr(line.at, 0, line.len) && reader->take_header(reader->context, &table->row);
    }
    return true;
}

static int is_space(unsigned char byte) { return byte == ' '; }

/* Uses the whole lines of `pending`, and with `at_end` the rest too. */
static bool take_lines(struct table *table, struct buf *pending, bool at_end, struct error *err) {
    struct span rest = buf_span(pending), line;
    bool ok = true;
    const char *ending = memchr(rest.at, '\n', rest.len) ? "\n" : "\r";
    while (ok && span_split(&rest, ending, &line) && (rest.at || (at_end && line.len))) {
        table->row.line++;
        table->row.unterminated = !rest.at;
        ok = take_line(table, line, err);
    }
    buf_drop_front(pending, at_end || !ok ? pending->len : pending->len - line.len);
    if (ok && pending->len > CSV_MAX_LINE_BYTES) {
        table->row.line++;
        return fail(err, "the line is over the limit of 1 MiB; is this a CSV file?");
    }
    return ok;
}

static bool read_table(struct table *table, gzFile file, const char *path, struct error *err) {
    struct buf pending = {0};
    bool ok = true;
    for (int count = 1;
         ok && count && (table->has_header || table->row.line < MOST_LINES_ABOVE_HEADER);) {
        count = gzread(file, buf_reserve(&pending, BLOCK_BYTES), BLOCK_BYTES);
        pending.len += count > 0 ? (size_t)count : 0;
        if (count < 0)
            ok = fail(err, "cannot read %s", gzerror(file, &(int){0}));
        else if (!take_lines(table, &pending, !count, err))
            ok = fail_within(err, "%s, line %" PRId64, path, table->row.line);
    }
    buf_fini(&pending);
    return ok && (table->has_header ||
                  fail(err, "%s has no header with %s", path, table->reader->wanted_header));
}

bool csv_read(const char *path, const struct csv_reader *reader, struct error *err) {
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return fail(err, "cannot read %s: %s", path, strerror(errno));
    struct table *table = alloc_zeroed(1, sizeof *table);
    table->reader = reader;
    table->row.cells = table->cells;
    csv_init(&table->parser, 0);
    csv_set_space_func(&table->parser, is_space);
    bool ok = read_table(table, file, path, err);
    csv_free(&table->parser);
    buf_fini(&table->text);
    free(table);
    gzclose(file);
    return ok;
}

/* A number's digits, and where its marks fell among them. */
struct numeral {
    double digits;
    int count, count_at_last_mark, dots, commas;
    char last_mark;
};

static bool is_digit_at(struct span text, size_t at) {
    return at < text.len && text.at[at] >= '0' && text.at[at] <= '9';
}

/* The bytes of a space, apostrophe or no-break space that stands before a group of three digits. */
static size_t group_mark_at(struct span text, size_t at) {
    static const char *const marks[] = {" ", "'", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (span_starts(span_after(text, at), marks[i]) &&
            is_digit_at(text, at + strlen(marks[i]) + 2))
            return strlen(marks[i]);
    return 0;
}

static struct numeral take_numeral(struct span *text) {
    struct numeral numeral = {0};
    size_t at = 0;
    for (size_t step = 1; at < text->len && step; at += step) {
        char next = text->at[at];
        step = 1;
        if (is_digit_at(*text, at)) {
            numeral.digits = numeral.digits * 10 + (next - '0');
            numeral.count++;
        } else if ((next == '.' || next == ',') && is_digit_at(*text, at + 1)) {
            ++*(next == '.' ? &numeral.dots : &numeral.commas);
            numeral.last_mark = next;
            numeral.count_at_last_mark = numeral.count;
        } else {
            step = numeral.count && text->len - at > 3 ? group_mark_at(*text, at) : 0;
        }
    }
    *text = span_after(*text, at);
    return numeral;
}

enum number_form csv_number(struct span cell, double *value, struct span *unit) {
    static const double powers[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};
    bool negative = span_starts(cell, "-");
    *unit = span_after(cell, negative || span_starts(cell, "+"));
    bool leading_zero = span_starts(*unit, "0");
    struct numeral numeral = take_numeral(unit);
    if (!numeral.count)
        return NUMBER_MISSING;
    /* A mark that comes twice groups the digits. */
    bool has_fraction = (numeral.last_mark == '.' ? numeral.dots : numeral.commas) == 1;
    int decimals = has_fraction ? numeral.count - numeral.count_at_last_mark : 0;
    *value =
        numeral.digits / (decimals < (int)COUNT_OF(powers) ? powers[decimals] : pow(10, decimals));
    if (unit->len > 1 && unit->len < 6 && tolower((unsigned char)unit->at[0]) == 'e') {
        double exponent;
        if (csv_number(span_after(*unit, 1), &exponent, &cell) == NUMBER_READ && !cell.len) {
            *value *= pow(10, exponent);
            *unit = cell;
        }
    }
    *value *= negative ? -1 : 1;
    *unit = span_trim(span_starts(*unit, "\xc2\xa0") ? span_after(*unit, 2) : *unit);
    if (!isfinite(*value))
        return NUMBER_MISSING;
    bool may_be_grouped = decimals == 3 && numeral.count <= 6 && !leading_zero;
    return numeral.commas == 1 && !numeral.dots && may_be_grouped ? NUMBER_AMBIGUOUS : NUMBER_READ;
}
