#include "workload/script_reader.h"

#include <math.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/range.h"
#include "workload/columns.h"

/* Unix time fits, and so does the sum of two. */
#define LATEST_NS 4e18
#define LONGEST_PAUSE_NS (NS_PER_S * 86400 * 366)

void script_ignore(struct script_reader *reader, struct span field) {
    columns_note_ignored(reader->builder.scripts->ignored, field);
}

bool script_text_is_full(const struct script_reader *reader) {
    size_t most_bytes = reader->settings->most_text_bytes;
    return most_bytes && reader->builder.scripts->text.len >= most_bytes;
}

bool script_check_text_room(const struct script_reader *reader, struct error *err) {
    return !script_text_is_full(reader) ||
           fail(err,
                "the sessions' text is over the limit of %zu MiB; raise --dataset-mib, or "
                "split the file",
                reader->settings->most_text_bytes >> 20);
}

uint64_t script_key_of(struct span id) {
    /* pandas writes a column of whole numbers as 1.0 if any cell is empty. */
    if (id.len > 2 && span_is(span_after(id, id.len - 2), ".0"))
        id.len -= 2;
    return random_hash(0, json_unquoted(id));
}

double script_number_of(struct span json) {
    struct json_scan scan = json_scan_of(json);
    return json.len ? script_scan_number(&scan) : NAN;
}

double script_scan_number(struct json_scan *scan) {
    double value;
    bool is_null = json_scan_peek(scan) == 'n' || json_scan_peek(scan) == 'N';
    if (json_scan_number(scan, &value))
        return value;
    return is_null ? NAN : -INFINITY;
}

bool script_take_length(const char *field, double value, int32_t *tokens, struct error *err) {
    if (!(value >= 0 && value <= MAX_LENGTH_TOKENS && value == floor(value)))
        return fail(err, "\"%s\" must be a whole number of tokens from 0 to %d, with no quotes",
                    field, MAX_LENGTH_TOKENS);
    *tokens = value > 0 ? (int32_t)value : 1;
    return true;
}

bool script_take_time(const char *field, double value, int64_t unit_ns, int64_t *time_ns,
                      struct error *err) {
    if (!(value >= 0 && value * (double)unit_ns < LATEST_NS))
        return fail(err, "\"%s\" must be a number of %s from 0 to %.0f, with no quotes", field,
                    unit_ns == NS_PER_S ? "seconds" : "milliseconds", LATEST_NS / (double)unit_ns);
    *time_ns = llround(value * ((double)unit_ns / NS_PER_US)) * NS_PER_US;
    return true;
}

bool script_check_pause(int64_t pause_ns, struct error *err) {
    return pause_ns <= LONGEST_PAUSE_NS ||
           fail(err, "a pause or a call lasts over the limit of a year; mend the time or its unit");
}
