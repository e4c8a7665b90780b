/* Traces in JSON: Mooncake's rows, and Bailian's and GuideLLM's, which differ in their units. */
#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/random.h"
#include "input/json_records.h"
#include "workload/columns.h"
#include "workload/trace.h"
#include "workload/trace_unit.h"

struct other_member {
    struct span key, value;
    struct column column;
};

struct reader {
    struct trace *trace;
    const struct workload_options *options;
    const json_t *replaced_fields;
    struct trace_times times;
    struct column_cache columns;
    /* The row at hand. */
    double at, input_tokens, output_tokens;
    bool at_has_point, is_of_session;
    struct buf blocks; /* of uint64_t */
    struct buf others; /* of struct other_member */
};

static void scan_blocks(struct reader *reader, struct json_scan *scan) {
    for (bool entered = json_scan_enter(scan, '['); entered && json_scan_element(scan);) {
        /* By its digits, since a double would merge large ids. */
        uint64_t block = random_hash(0, json_scan_raw(scan));
        buf_add(&reader->blocks, (struct span){(const char *)&block, sizeof block});
    }
}

static void scan_time(struct reader *reader, struct json_scan *scan) {
    json_scan_peek(scan);
    const char *start = scan->at;
    reader->at_has_point =
        json_scan_number(scan, &reader->at) && memchr(start, '.', (size_t)(scan->at - start));
}

static void scan_row(void *context, struct json_scan *scan) {
    struct reader *reader = context;
    reader->at = reader->input_tokens = reader->output_tokens = NAN;
    reader->blocks.len = reader->others.len = 0;
    reader->is_of_session = false;
    struct span key;
    for (bool entered = json_scan_enter(scan, '{'); entered && json_scan_member(scan, &key);) {
        if (span_is_like(key, "hash_ids")) {
            scan_blocks(reader, scan);
        } else if (span_is_like(key, "timestamp")) {
            scan_time(reader, scan);
        } else if (span_is_like(key, "input_length")) {
            json_scan_number(scan, &reader->input_tokens);
        } else if (span_is_like(key, "output_length")) {
            json_scan_number(scan, &reader->output_tokens);
        } else {
            struct other_member other = {
                .key = key.at == scan->key ? span_of("a field with an escape in its name") : key};
            other.column = column_at(&reader->columns, reader->others.len / sizeof other, key);
            reader->is_of_session |= column_marks_session(key);
            other.value = json_scan_raw(scan);
            buf_add(&reader->others, (struct span){(const char *)&other, sizeof other});
        }
    }
}

static bool sort_out(struct reader *reader, const struct other_member *member, struct error *err) {
    const struct request_field *field = member->column.field;
    enum column_role role = member->column.role;
    if (span_is(member->key, "parent_chat_id") && !reader->trace->row_count) {
        reader->times.is_bailian = true;
        if (!reader->options->block_tokens)
            reader->trace->block_tokens = BAILIAN_BLOCK_TOKENS;
    }
    if (field && request_field_takes(field, member->value))
        return json_object_get(reader->replaced_fields, field->name) ||
               columns_refuse_field(field->name, "a trace cannot send yet", err);
    if (column_is_empty(member->value) && !span_is(member->value, "0"))
        return true;
    if (role == COLUMN_MEDIA)
        return column_is_empty(member->value) || columns_refuse_media(member->key, err);
    if ((role == COLUMN_PROMPT || role == COLUMN_MESSAGES) && strchr("\"[", member->value.at[0]))
        return fail(err,
                    "the row has its own %.*s, which a trace cannot send yet; give the file as "
                    "--dataset or --sessions for its text, or remove the field for its times",
                    (int)member->key.len, member->key.at);
    columns_note_ignored(reader->trace->ignored, member->key);
    return true;
}

static bool keep_row(void *context, struct error *err) {
    struct reader *reader = context;
    struct trace *trace = reader->trace;
    struct trace_times *times = &reader->times;
    const struct lengths_list *lengths = &reader->options->lengths;
    if (isnan(reader->output_tokens) && lengths->count && lengths->items->output.max)
        reader->output_tokens = lengths->items->output.max;
    if (!(reader->at >= 0 && reader->at < 1e19) ||
        isnan(reader->input_tokens + reader->output_tokens))
        return reader->is_of_session && (isnan(reader->at) || isnan(reader->input_tokens))
                   ? columns_refuse_session(err)
                   : fail(err, "a trace's row needs the numbers timestamp, input_length and "
                               "output_length (or --output-tokens); for prompts, use --dataset, "
                               "and for conversations, --sessions");
    for (size_t at = 0; at < reader->others.len; at += sizeof(struct other_member)) {
        struct other_member member;
        memcpy(&member, reader->others.at + at, sizeof member);
        if (!sort_out(reader, &member, err))
            return false;
    }
    times->least = fmin(times->least, reader->at);
    times->most = fmax(times->most, reader->at);
    times->rows++;
    times->has_fractions |= reader->at != floor(reader->at);
    times->has_points |= reader->at_has_point;
    for (size_t at = 0; at < reader->blocks.len; at += sizeof(uint64_t))
        memcpy(&APPEND(trace->blocks, trace->block_count), reader->blocks.at + at,
               sizeof(uint64_t));
    /* The row holds the number's bits until the unit is known. */
    int64_t bits;
    memcpy(&bits, &reader->at, sizeof bits);
    return trace_add_row(trace, bits, reader->input_tokens, reader->output_tokens,
                         reader->blocks.len / sizeof(uint64_t), err);
}

static bool convert_times(struct reader *reader, struct error *err) {
    const double latest_us = 7e15;
    struct trace *trace = reader->trace;
    reader->times.has_blocks = trace->block_count;
    trace->unit = reader->options->trace_unit ? reader->options->trace_unit
                                              : trace_unit_of(&reader->times, err);
    if (!trace->unit)
        return false;
    double unit_us = trace_unit_ns(trace->unit) / 1e3;
    if (reader->times.most * unit_us >= latest_us)
        return fail(err,
                    "a timestamp is out of range for times in %s; mend it, or set --trace-unit",
                    trace->unit);
    for (size_t i = 0; i < trace->row_count; i++) {
        double at;
        memcpy(&at, &trace->rows[i].at_ns, sizeof at);
        trace->rows[i].at_ns = llround(at * unit_us) * 1000;
    }
    bool is_guidellm = !trace->block_count && !strcmp(trace->unit, "s");
    trace->kind = is_guidellm ? "guidellm" : "mooncake";
    if (reader->times.is_bailian)
        trace->kind = "bailian";
    return true;
}

bool trace_read_json(struct trace *trace, const struct workload_options *options,
                     const json_t *replaced_fields, struct error *err) {
    const char *path = options->trace;
    struct reader reader = {.trace = trace,
                            .options = options,
                            .replaced_fields = replaced_fields,
                            .times.least = INFINITY};
    bool ok =
        json_records_read(
            path, &(struct json_records_reader){scan_row, keep_row, .context = &reader}, err) &&
        (convert_times(&reader, err) || fail_within(err, "%s", path));
    buf_fini(&reader.blocks);
    buf_fini(&reader.others);
    return ok;
}
