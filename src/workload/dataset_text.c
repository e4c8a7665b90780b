/* Data sets in CSV, and with a prompt per line. Each row is read as the JSON record that it stands
 * for. */
#include <stdlib.h>

#include "base/json.h"
#include "input/csv.h"
#include "input/input.h"
#include "input/json_records.h"
#include "workload/record.h"
#include "workload/trace.h"

/* Further down, a line with "question" between two commas is just a prompt. */
enum { MOST_LINES_TO_HEADER = 5, LONGEST_NAME_BYTES = 40, SCORE_PER_NAME = 100 };

struct text_dataset {
    struct dataset_builder *builder;
    struct text_store names; /* of the columns, as JSON keys */
    bool *is_length;
    struct record record;
    struct buf json;
    int best_score;
    const char *best_line;
    bool is_trace, may_be_prose;
};

static bool add_string(struct buf *out, struct span text, struct error *err) {
    json_t *string = json_stringn(text.at, text.len);
    if (!string)
        return fail(err, "the text is not UTF-8; save the file as UTF-8");
    json_add_text(out, string, JSON_ENCODE_ANY);
    return true;
}

static bool keep_json(struct text_dataset *file, struct error *err) {
    struct json_scan scan = json_scan_of(buf_span(&file->json));
    record_scan(&file->record, &scan);
    file->json.len = 0;
    return record_keep(&file->record, file->builder, err);
}

static bool add_prompt(struct text_dataset *file, struct span prompt, struct error *err) {
    return add_string(&file->json, prompt, err) && keep_json(file, err);
}

static bool is_name(struct span cell) {
    size_t spaces = 0;
    for (size_t i = 0; i < cell.len; i++) {
        spaces += cell.at[i] == ' ';
        if (strchr(":?!,;", cell.at[i]))
            return false;
    }
    return cell.len <= LONGEST_NAME_BYTES && spaces <= 2;
}

/* A title may be a column's name too, so the line with the most names is the header. 0 for none. */
static int score_header(struct text_dataset *file, const struct csv_row *row) {
    int best = -1, names = 0;
    file->is_trace |= trace_is_header(row);
    for (size_t i = 0; i < row->count; i++) {
        enum { INPUT_RANK = 50 };
        struct column column = column_named(row->cells[i]);
        int rank = column.role == COLUMN_PROMPT ? column.rank : -1;
        if (column.role == COLUMN_INPUT || (column.role == COLUMN_MEDIA && !file->may_be_prose))
            rank = INPUT_RANK;
        if (file->may_be_prose && !is_name(row->cells[i]))
            return 0;
        names += row->cells[i].len > 0;
        best = rank >= 0 && (best < 0 || rank < best) ? rank : best;
    }
    return best < 0 ? 0 : SCORE_PER_NAME * names - best;
}

static bool note_header(void *context, const struct csv_row *row) {
    struct text_dataset *file = context;
    int score = score_header(file, row);
    /* A cell that reads "text" is data below a line of several names, or below a lone "prompt". */
    bool may_be_title = file->best_score < SCORE_PER_NAME ||
                        (file->best_score == SCORE_PER_NAME && score % SCORE_PER_NAME == 0);
    if (score > file->best_score && (may_be_title || row->text.at == file->best_line)) {
        file->best_score = score;
        file->best_line = row->text.at;
    }
    return false;
}

static bool take_header(void *context, const struct csv_row *row) {
    struct text_dataset *file = context;
    int score = score_header(file, row);
    if (!score || score < file->best_score)
        return false;
    file->is_length = alloc_zeroed(row->count, sizeof *file->is_length);
    for (size_t i = 0; i < row->count; i++) {
        struct buf name = {0};
        if (!add_string(&name, row->cells[i], &(struct error){0}))
            buf_add_text(&name, "\"?\"");
        text_store_keep(&file->names, buf_text(&name));
        file->is_length[i] = column_named(row->cells[i]).role == COLUMN_LENGTH;
    }
    return true;
}

static bool add_cell(struct text_dataset *file, size_t column, struct span cell,
                     struct error *err) {
    double length;
    buf_printf(&file->json, "%s%s:", column ? "," : "{", file->names.items[column]);
    if (!file->is_length[column])
        return add_string(&file->json, cell, err);
    if (cell.len && !csv_whole_number(cell, &length, err))
        return false;
    if (cell.len)
        buf_printf(&file->json, "%.17g", length);
    else
        buf_add_text(&file->json, "null");
    return true;
}

static bool take_row(void *context, const struct csv_row *row, struct error *err) {
    struct text_dataset *file = context;
    size_t columns = file->names.count;
    for (size_t i = columns; i < row->count; i++)
        if (row->cells[i].len)
            return columns == 1
                       ? add_prompt(file, span_trim(row->text), err)
                       : fail(err, "the row has more cells than the header; put a prompt that "
                                   "holds the separator in double quotes");
    for (size_t i = 0; i < columns; i++)
        if (!add_cell(file, i, i < row->count ? row->cells[i] : span_of(""), err))
            return false;
    buf_add_text(&file->json, "}");
    return keep_json(file, err);
}

static bool take_line(void *file, const struct line *line, struct error *err) {
    struct span prompt = span_trim(line->text);
    return !prompt.len || add_prompt(file, prompt, err);
}

static bool is_named_as(const char *path, const char *extension) {
    const char *found = strcasestr(basename(path), extension);
    return found && (!found[strlen(extension)] || !strcasecmp(found + strlen(extension), ".gz"));
}

bool dataset_read_text(struct dataset_builder *builder, const char *path, struct span start,
                       struct error *err) {
    struct dataset *dataset = builder->dataset;
    bool is_named_csv = is_named_as(path, ".csv") || is_named_as(path, ".tsv");
    struct text_dataset file = {.builder = builder, .may_be_prose = !is_named_csv};
    struct csv_reader reader = {.take_header = take_header,
                                .take_row = take_row,
                                .wanted_header = "a column named prompt, question or text",
                                .context = &file,
                                .most_row_bytes = JSON_RECORD_MAX_BYTES,
                                .has_enough = &dataset->is_cut};
    csv_offer_headers(start, &(struct csv_reader){note_header, .context = &file},
                      is_named_as(path, ".txt") ? 1 : MOST_LINES_TO_HEADER);
    if (file.is_trace)
        return fail(err, "%s is a trace, with lengths and no prompts; give it as --trace", path);
    /* Such a file's rows would pass for prompts, separators and all. */
    bool is_csv = file.best_score || is_named_csv;
    if (!is_csv &&
        (is_named_as(path, ".json") || is_named_as(path, ".jsonl") || strstr(start.at, "\n{\"")))
        return dataset_read_json(builder, path, err);
    dataset->kind = is_csv ? "csv" : "lines";
    struct line_reader lines = {.take = take_line,
                                .context = &file,
                                .most_bytes = JSON_RECORD_MAX_BYTES,
                                .has_enough = &dataset->is_cut};
    bool ok = is_csv ? csv_read(path, &reader, err) : input_read_lines(path, &lines, err);
    text_store_fini(&file.names);
    free(file.is_length);
    record_fini(&file.record);
    buf_fini(&file.json);
    return ok;
}
