/* Data sets in CSV, and with a prompt a line. */
#include "base/json.h"
#include "logs/csv.h"
#include "logs/input.h"
#include "logs/json_records.h"
#include "workload/dataset.h"
#include "workload/trace.h"

/* Further down, a line with "question" between two commas is just a prompt. */
enum { MOST_LINES_TO_HEADER = 5, LONGEST_NAME_BYTES = 40 };

struct table {
    struct dataset_builder *builder;
    size_t columns, prompt_column, length_column; /* the last is `columns` if there is none */
    int best_score;
    bool is_trace, may_be_prose;
};

static bool add_prompt(struct dataset_builder *builder, struct span prompt, int32_t output_tokens,
                       struct error *err) {
    struct buf *text = &builder->dataset->text, quoted = {0};
    json_t *string = json_stringn(prompt.at, prompt.len);
    if (!string)
        return fail(err, "the text is not UTF-8; save the file as UTF-8");
    json_add_text(&quoted, string, JSON_ENCODE_ANY);
    buf_add(text, (struct span){quoted.at + 1, quoted.len - 2});
    buf_fini(&quoted);
    bool ok = !prompt.len ||
              dataset_end_turn(
                  builder,
                  (struct dataset_turn){.text_bytes = (uint32_t)(text->len - builder->turn_start),
                                        .output_tokens = output_tokens},
                  err);
    dataset_end_row(builder, FORM_TEXT);
    return ok;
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
static int score_header(struct table *table, const struct csv_row *row) {
    int best = -1, names = 0;
    table->columns = table->length_column = row->count;
    table->is_trace |= trace_is_header(row);
    for (size_t i = 0; i < row->count; i++) {
        int rank = dataset_prompt_rank(row->cells[i]);
        if (table->may_be_prose && !is_name(row->cells[i]))
            return 0;
        names += row->cells[i].len > 0;
        if (rank >= 0 && (best < 0 || rank < best)) {
            best = rank;
            table->prompt_column = i;
        }
        table->length_column = dataset_names_length(row->cells[i]) ? i : table->length_column;
    }
    return best < 0 ? 0 : 100 * names - best;
}

static bool note_header(void *context, const struct csv_row *row) {
    struct table *table = context;
    int score = score_header(table, row);
    table->best_score = score > table->best_score ? score : table->best_score;
    return false;
}

static bool take_header(void *context, const struct csv_row *row) {
    struct table *table = context;
    int score = score_header(table, row);
    return score && score >= table->best_score;
}

static bool take_row(void *context, const struct csv_row *row, struct error *err) {
    const struct table *table = context;
    for (size_t i = table->columns; i < row->count; i++)
        if (row->cells[i].len)
            return table->columns == 1
                       ? add_prompt(table->builder, span_trim(row->text), 0, err)
                       : fail(err, "the row has more cells than the header; put a prompt that "
                                   "holds the separator in double quotes");
    int32_t output_tokens = 0;
    if (table->length_column < row->count && table->length_column < table->columns &&
        row->cells[table->length_column].len) {
        double value;
        if (!csv_whole_number(row->cells[table->length_column], &value, err) ||
            !dataset_take_length(value, &output_tokens, err))
            return false;
    }
    return add_prompt(table->builder,
                      table->prompt_column < row->count ? row->cells[table->prompt_column]
                                                        : span_of(""),
                      output_tokens, err);
}

static bool take_line(void *builder, const struct line *line, struct error *err) {
    struct span prompt = span_trim(line->text);
    return !prompt.len || add_prompt(builder, prompt, 0, err);
}

static bool is_named_as(const char *path, const char *extension) {
    const char *found = strcasestr(basename(path), extension);
    return found && (!found[strlen(extension)] || !strcasecmp(found + strlen(extension), ".gz"));
}

bool dataset_read_text(struct dataset_builder *builder, const char *path, struct span start,
                       struct error *err) {
    struct dataset *dataset = builder->dataset;
    bool is_named_csv = is_named_as(path, ".csv") || is_named_as(path, ".tsv");
    struct table table = {.builder = builder, .may_be_prose = !is_named_csv};
    struct csv_reader reader = {take_header,
                                take_row,
                                "a column named prompt, question or text",
                                &table,
                                .most_row_bytes = JSON_RECORD_MAX_BYTES,
                                &dataset->is_cut};
    csv_offer_headers(start, &(struct csv_reader){note_header, .context = &table},
                      is_named_as(path, ".txt") ? 1 : MOST_LINES_TO_HEADER);
    if (table.is_trace)
        return fail(err, "%s is a trace, with lengths and no prompts; give it as --trace", path);
    /* Such a file's rows would pass for prompts, separators and all. */
    if (table.best_score || is_named_csv) {
        dataset->kind = "csv";
        return csv_read(path, &reader, err);
    }
    if (is_named_as(path, ".json") || is_named_as(path, ".jsonl") || strstr(start.at, "\n{\""))
        return dataset_read_json(builder, path, err);
    dataset->kind = "lines";
    return input_read_lines(
        path, &(struct line_reader){take_line, builder, JSON_RECORD_MAX_BYTES, &dataset->is_cut},
        err);
}
