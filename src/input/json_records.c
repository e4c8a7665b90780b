#include "input/json_records.h"

#include <inttypes.h>

#include "input/input.h"

struct cursor {
    struct input input;
    size_t used; /* of what is pending */
    int64_t lines_dropped;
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

/* At least doubles what is pending, so that a long record is scanned only a few times. */
static bool read_more(struct cursor *cursor, struct error *err) {
    struct buf *pending = &cursor->input.pending;
    cursor->lines_dropped += count_lines((struct span){buf_span(pending).at, cursor->used});
    buf_drop_front(pending, cursor->used);
    cursor->used = 0;
    return input_read(&cursor->input, pending->len, err);
}

static bool read_records(struct cursor *cursor, const struct json_records_reader *reader,
                         struct error *err) {
    bool in_list = false;
    while (!reader->has_enough || !*reader->has_enough) {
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
        if (may_be_record && !scan.broken) {
            if (!reader->keep(reader->context, err))
                return false;
            cursor->used = (size_t)(scan.at - cursor->input.pending.at);
        } else if (scan.depth > JSON_SCAN_MAX_DEPTH) {
            return fail(err,
                        "the nesting is over the limit of %d levels; mend or remove this record",
                        JSON_SCAN_MAX_DEPTH);
        } else if (!may_be_record || cursor->input.ended) {
            return fail(
                err, "the record that begins here is not a whole JSON object; mend or remove it");
        } else if (rest_of(cursor).len > JSON_RECORD_MAX_BYTES) {
            return fail(err, "the record that begins here is not JSON, or is over the limit of 64 "
                             "MiB; mend or remove it");
        } else if (!read_more(cursor, err)) {
            return false;
        }
    }
    return true;
}

bool json_records_read(const char *path, const struct json_records_reader *reader,
                       struct error *err) {
    struct cursor cursor = {0};
    if (!input_open(&cursor.input, path, err))
        return false;
    bool ok = read_more(&cursor, err) && read_records(&cursor, reader, err);
    if (!ok)
        error_prefix(
            err, "%s, line %" PRId64, path,
            1 + cursor.lines_dropped +
                count_lines((struct span){buf_span(&cursor.input.pending).at, cursor.used}));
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
