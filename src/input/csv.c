#include "input/csv.h"

#include <csv.h>
#include <ctype.h>
#include <math.h>

#include "base/memory.h"
#include "input/input.h"

enum { MOST_CELLS = 4096, MOST_LINES_ABOVE_HEADER = 1000 };

struct csv_file {
    const struct csv_reader *reader;
    struct csv_parser parser;
    bool has_header, is_done;
    struct buf text;     /* of the cells; it has room for the whole row, so it does not move */
    struct buf open_row; /* the lines so far of a row whose quoted cell goes on */
    int64_t open_line;
    struct span cells[MOST_CELLS];
    struct csv_row row;
};

static void on_cell(void *bytes, size_t len, void *context) {
    struct csv_file *file = context;
    struct span cell = {file->text.at + file->text.len, len};
    buf_add(&file->text, (struct span){bytes, len});
    if (file->row.count < MOST_CELLS)
        file->cells[file->row.count++] = span_trim(cell);
}

static void split(struct csv_file *file, struct span text) {
    file->text.len = file->row.count = 0;
    file->row.text = text;
    buf_reserve(&file->text, text.len + 1);
    csv_parse(&file->parser, text.at, text.len, on_cell, NULL, file);
    csv_fini(&file->parser, on_cell, NULL, file);
}

static void offer_header(struct csv_file *file, struct span line) {
    const struct csv_reader *reader = file->reader;
    for (const char *separator = ",;\t|"; *separator && !file->has_header; separator++) {
        csv_set_delim(&file->parser, (unsigned char)*separator);
        split(file, line);
        file->has_header =
            !memchr(line.at, 0, line.len) && reader->take_header(reader->context, &file->row);
    }
}

/* Whether a line ends inside a quoted cell. `quoted` says whether it begins inside one. */
static bool ends_quoted(struct span line, bool quoted, char separator) {
    bool may_open = !quoted;
    for (size_t i = 0; i < line.len; i++) {
        char next = line.at[i];
        bool toggles = next == '"' && (quoted || may_open);
        quoted ^= toggles;
        may_open = !quoted && (toggles || next == separator || (next == ' ' && may_open));
    }
    return quoted;
}

static bool take_line(void *context, const struct line *line, struct error *err) {
    struct csv_file *file = context;
    const struct csv_reader *reader = file->reader;
    struct buf *open_row = &file->open_row;
    file->row.line = line->number;
    file->row.unterminated = line->unterminated;
    if (!file->has_header) {
        offer_header(file, line->text);
        file->is_done = !file->has_header && line->number >= MOST_LINES_ABOVE_HEADER;
        return true;
    }
    bool goes_on = reader->most_row_bytes &&
                   ends_quoted(line->text, open_row->len, (char)csv_get_delim(&file->parser));
    if (goes_on || open_row->len) {
        file->open_line = open_row->len ? file->open_line : line->number;
        buf_add(open_row, line->text);
        buf_add_text(open_row, goes_on ? "\n" : "");
    }
    if (goes_on) {
        file->is_done = open_row->len > reader->most_row_bytes;
        return true;
    }
    split(file, open_row->len ? buf_span(open_row) : line->text);
    open_row->len = 0;
    bool ok =
        !span_trim(buf_span(&file->text)).len || reader->take_row(reader->context, &file->row, err);
    file->is_done = reader->has_enough && *reader->has_enough;
    return ok;
}

static int is_space(unsigned char byte) { return byte == ' '; }

static struct csv_file *csv_file_new(const struct csv_reader *reader) {
    struct csv_file *file = alloc_zeroed(1, sizeof *file);
    file->reader = reader;
    file->row.cells = file->cells;
    csv_init(&file->parser, 0);
    csv_set_space_func(&file->parser, is_space);
    csv_set_blk_size(&file->parser, 1 << 16);
    return file;
}

static void csv_file_free(struct csv_file *file) {
    csv_free(&file->parser);
    buf_fini(&file->text);
    buf_fini(&file->open_row);
    free(file);
}

bool csv_read(const char *path, const struct csv_reader *reader, struct error *err) {
    struct csv_file *file = csv_file_new(reader);
    size_t most_bytes = reader->most_row_bytes ? reader->most_row_bytes : CSV_MAX_LINE_BYTES;
    struct line_reader lines = {
        .take = take_line, .context = file, .most_bytes = most_bytes, .has_enough = &file->is_done};
    bool ok =
        input_read_lines(path, &lines, err) &&
        (file->has_header || fail(err, "%s has no header with %s", path, reader->wanted_header)) &&
        (!file->open_row.len ||
         fail(err, "%s, line %lld: a quote opens here and is not closed; close or double it", path,
              (long long)file->open_line));
    csv_file_free(file);
    return ok;
}

void csv_offer_headers(struct span start, const struct csv_reader *reader, int most_lines) {
    struct csv_file *file = csv_file_new(reader);
    for (struct span line; !file->has_header && most_lines && span_split(&start, "\r\n", &line);) {
        most_lines -= line.len > 0;
        offer_header(file, line);
    }
    csv_file_free(file);
}

bool csv_name_is(struct span cell, const char *name) {
    for (size_t i = 0; i < cell.len; i++)
        if (!strchr(" _-", cell.at[i]) && tolower((unsigned char)cell.at[i]) != *name++)
            return false;
    return !*name;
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
            numeral.dots += next == '.';
            numeral.commas += next == ',';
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
    /* A mark that occurs twice groups thousands, and is no decimal point. */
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

bool csv_whole_number(struct span cell, double *value, struct error *err) {
    struct span unit;
    enum number_form form = csv_number(cell, value, &unit);
    if (form == NUMBER_READ && fabs(*value - round(*value)) < 1e-9) /* 2.22E+02 */
        *value = round(*value);
    /* A whole number has no decimals, so this comma groups thousands; "1.000" may be 1 or 1000. */
    if (form == NUMBER_AMBIGUOUS && *value != floor(*value))
        *value = round(*value * 1000);
    else if (form == NUMBER_AMBIGUOUS ||
             (cell.len > 4 && cell.len < 8 && span_is(span_after(cell, cell.len - 4), ".000")))
        *value = memchr(cell.at, ',', cell.len) ? *value * 1000 : NAN;
    return (form != NUMBER_MISSING && !unit.len && *value == floor(*value)) ||
           fail(err, "'%.*s' is not plainly a whole number; save it as digits alone",
                cell.len < 40 ? (int)cell.len : 40, cell.at);
}
