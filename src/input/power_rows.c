#include "input/power_rows.h"

#include "base/memory.h"

static bool is_blank(struct span cell) {
    static const char *const blanks[] = {"", "N/A", "NA", "NaN", "null", "none", "-"};
    for (size_t i = 0; i < COUNT_OF(blanks); i++)
        if (span_is_like(cell, blanks[i]))
            return true;
    /* nvidia-smi's errors are in brackets, and a MIG slice shows its GPU's power. */
    return span_starts(cell, "[") || span_starts(cell, "MIG-");
}

static uint16_t number_of(struct label_column *column, struct span cell) {
    char *text = span_copy(cell);
    json_int_t number = json_integer_value(json_object_get(column->numbers, text));
    column->overflowed = !number && column->text_count == MOST_LOG_DEVICES;
    if (number || column->overflowed) {
        free(text);
        return (uint16_t)number;
    }
    APPEND(column->texts, column->text_count) = text;
    column->numbers = column->numbers ? column->numbers : must(json_object());
    json_object_set_new_nocheck(column->numbers, text,
                                json_integer((json_int_t)column->text_count));
    return (uint16_t)column->text_count;
}

void power_rows_label(struct power_rows *rows, size_t column, struct span cell) {
    struct label_column *labels = &rows->columns[column];
    if (labels->overflowed || is_blank(cell))
        return;
    while (labels->row_count < rows->count)
        APPEND(labels->of_rows, labels->row_count) = NO_LABEL;
    labels->of_rows[rows->count - 1] = number_of(labels, cell);
}

void power_rows_fini(struct power_rows *rows) {
    for (size_t i = 0; i < rows->column_count; i++) {
        struct label_column *column = &rows->columns[i];
        text_store_fini(&(struct text_store){column->texts, column->text_count});
        json_decref(column->numbers);
        free(column->name);
        free(column->of_rows);
    }
    free(rows->columns);
    free(rows->items);
}
