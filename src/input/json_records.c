#include "input/json_records.h"

#include <inttypes.h>

#include "input/input.h"

struct cursor {
    struct input input;
    size_t used;    /* of what is pending */
    size_t counted; /* of that, for `line` */
    int64_t line;
};

static int64_t count_lines(struct span text) {
    int64_t count = 0;
    for (const char *at = text.at; (at = memchr(at, '\n', text.len - (size_t)(at - text.at))); at++)
        count++;
    return count;
}

static struct span rest_of(const struct cursor *cursor) {
    return span_after(buf_span(&cursor->input.pending), cursor->used);
}

static int64_t line_of(struct cursor *cursor) {
    struct span used = {buf_span(&cursor->input.pending).at, cursor->used};
    cursor->line += count_lines(span_after(used, cursor->counted));
    cursor->counted = cursor->used;
    return cursor->line;
}

/* At least doubles what is pending, so that a long record is scanned only a few times. */
static bool read_more(struct cursor *cursor, size_t ahead_bytes, struct error *err) {
    struct buf *pending = &cursor->input.pending;
    line_of(cursor);
    buf_drop_front(pending, cursor->used);
    cursor->used = cursor->counted = 0;
    return input_read(&cursor->input, pending->len > ahead_bytes ? pending->len : ahead_bytes, err);
}

static bool read_ahead(struct cursor *cursor, size_t ahead_bytes, struct error *err) {
    while (!cursor->input.ended && rest_of(cursor).len < ahead_bytes)
        if (!read_more(cursor, ahead_bytes, err))
            return false;
    return true;
}

/* A record that did not scan is refused, unless its end may be still to come. */
static bool read_rest_of_record(struct cursor *cursor, const struct json_records_reader *reader,
                                const struct json_scan *scan, bool may_be_record,
                                struct error *err) {
    size_t most_bytes = reader->most_bytes ? reader->most_bytes : JSON_RECORD_MAX_BYTES;
    if (scan->depth > JSON_SCAN_MAX_DEPTH)
        return fail(err, "the nesting is over the limit of %d levels; mend or remove this record",
                    JSON_SCAN_MAX_DEPTH);
    if (!may_be_record || cursor->input.ended)
        return fail(err,
                    "the record that begins here is not a whole JSON object; mend or remove it");
    if (rest_of(cursor).len > most_bytes)
        return fail(err,
                    "the record that begins here is not JSON, or is over the limit of %zu MiB; "
                    "mend or remove it",
                    most_bytes >> 20);
    return read_more(cursor, reader->ahead_bytes, err);
}

static bool keep_record(struct cursor *cursor, const struct json_records_reader *reader,
                        const struct json_scan *scan, struct error *err) {
    if (reader->line)
        *reader->line = line_of(cursor);
    if (!reader->keep(reader->context, err))
        return false;
    cursor->used = (size_t)(scan->at - cursor->input.pending.at);
    return true;
}

static bool read_records(struct cursor *cursor, const struct json_records_reader *reader,
                         struct error *err) {
    bool in_list = false;
    while (!reader->has_enough || !*reader->has_enough) {
        if (!read_ahead(cursor, reader->ahead_bytes, err))
            return false;
        struct json_scan scan = json_scan_of(span_without_bom(rest_of(cursor)));
        char next = json_scan_peek(&scan);
        cursor->used = (size_t)(scan.at - buf_span(&cursor->input.pending).at);
        if (next == (in_list ? ']' : '[') || (in_list && next == ',')) {
            in_list = next != ']';
            cursor->used++;
            continue;
        }
        if (scan.at == scan.end && cursor->input.ended)
            return !in_list ||
                   fail(err, "the list has no end, so the file is cut short; fetch it again");
        bool may_be_record = scan.at == scan.end || next == '{' || next == '"';
        if (may_be_record)
            reader->scan(reader->context, &scan);
        if (!(may_be_record && !scan.broken
                  ? keep_record(cursor, reader, &scan, err)
                  : read_rest_of_record(cursor, reader, &scan, may_be_record, err)))
            return false;
    }
    return true;
}

bool json_records_read(const char *path, const struct json_records_reader *reader,
                       struct error *err) {
    struct cursor cursor = {.line = 1};
    if (!input_open(&cursor.input, path, err))
        return false;
    bool ok = read_more(&cursor, reader->ahead_bytes, err) && read_records(&cursor, reader, err);
    if (!ok)
        error_prefix(err, "%s, line %" PRId64, path, line_of(&cursor));
    input_close(&cursor.input);
    return ok;
}

bool text_starts_json_records(struct span start) {
    struct json_scan scan = json_scan_of(start);
    struct span text;
    /* A prompt may open with "[INST]" or "{name}". */
    if (span_starts(start, "{"))
        return span_starts(span_trim(span_after(start, 1)), "\"");
    if (!json_scan_enter(&scan, '['))
        return false;
    char next = json_scan_peek(&scan);
    return next == '{' || next == ']' ||
           (next == '"' && (json_scan_string(&scan, &text) || scan.broken));
}
