#include "workload/dataset.h"

#include <math.h>
#include <openssl/asn1.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/range.h"
#include "engines/request_fields.h"
#include "input/input.h"
#include "input/json_records.h"
#include "workload/record_media.h"

bool dataset_take_length(double value, int32_t *tokens, struct error *err) {
    if (!(value >= 1 && value <= MAX_LENGTH_TOKENS && value == floor(value)))
        return fail(err, "the output length must be a whole number from 1 to 16000000, with no "
                         "quotes; mend it, or leave it out");
    *tokens = (int32_t)value;
    return true;
}

bool dataset_check_text(struct span text, bool is_string, struct error *err) {
    for (const unsigned char *at = (const unsigned char *)text.at, *end = at + text.len;
         at < end;) {
        int len =
            *at < 0x80 ? 1 : UTF8_getc(at, end - at < 4 ? (int)(end - at) : 4, &(unsigned long){0});
        if (len <= 0)
            return fail(err, "the text is not UTF-8; save the file as UTF-8");
        if (*at < ' ' && is_string)
            return fail(err, "a string holds a bare line break or tab; JSON needs \\n or \\t");
        at += len;
    }
    return true;
}

static void note_media(struct dataset_builder *builder, const struct dataset_row *row,
                       struct row_details *details) {
    struct dataset *dataset = builder->dataset;
    uint32_t counts[PART_DATA] = {0}, timed = 0;
    for (size_t i = builder->row_first_attachment; i < dataset->attachment_count; i++) {
        const struct attachment *attachment = &dataset->attachments[i];
        const struct media_file *file = &dataset->media.files[attachment->file];
        dataset->digest = random_mix(dataset->digest + attachment->text_at, file->digest);
        details->first_attachment = (uint32_t)builder->row_first_attachment;
        details->attachment_count++;
        counts[file->kind]++;
        timed += file->audio_ns > 0;
    }
    builder->row_first_attachment = dataset->attachment_count;
    if (row->form != FORM_TEXT) {
        /* Only the messages count, since a tool or a schema may have a field named image_url. */
        struct span messages = dataset_text(dataset, row);
        struct buf body = {0};
        if (row->form == FORM_BODY) {
            buf_printf(&body, "{%.*s}", (int)messages.len, messages.at);
            messages = json_member_among(buf_span(&body), "messages input");
        }
        counts[PART_IMAGE] = record_media_count_parts(messages, PART_IMAGE);
        counts[PART_AUDIO] = record_media_count_parts(messages, PART_AUDIO);
        buf_fini(&body);
    }
    details->media_files = counts[PART_IMAGE] + counts[PART_AUDIO];
    details->untimed_audio_files = counts[PART_AUDIO] - timed;
    dataset->has_media |= details->media_files > 0;
}

int64_t dataset_audio_ns(const struct dataset *dataset, const struct row_details *details) {
    int64_t sum_ns = 0;
    for (uint32_t i = 0; i < details->attachment_count; i++)
        sum_ns +=
            dataset->media.files[dataset->attachments[details->first_attachment + i].file].audio_ns;
    return sum_ns;
}

bool dataset_end_row(struct dataset_builder *builder, struct dataset_row row,
                     struct row_details details, struct error *err) {
    struct dataset *dataset = builder->dataset;
    struct span whole = span_after(buf_span(&dataset->text), builder->row_start);
    row.at = builder->row_start;
    row.len = (uint32_t)whole.len - details.fields_len;
    note_media(builder, &row, &details);
    if (memcmp(&details, &(struct row_details){0}, sizeof details) != 0) {
        APPEND(dataset->details, dataset->details_count) = details;
        row.details = (uint32_t)dataset->details_count;
    }
    builder->row_start = dataset->text.len;
    row.number = (uint32_t)(dataset->row_count + (size_t)dataset->empty_rows + 1);
    APPEND(dataset->rows, dataset->row_count) = row;
    /* A fixed size, so that a file is cut at the same row in every version and baselines hold. */
    enum { ROW_BYTES = 40 };
    dataset->is_cut =
        dataset->text.len + dataset->media.bytes.len + dataset->row_count * ROW_BYTES >=
        builder->settings->most_bytes;
    dataset->traits |= details.traits;
    dataset->has_rows_without_model |= !(details.traits & NAMES_MODEL);
    dataset->has_fields |= details.fields_len > 0;
    dataset->has_system_prompts |= details.system_len > 0;
    dataset->digest = random_hash(dataset->digest + (uint64_t)row.output_tokens + row.reply_bytes +
                                      details.system_len,
                                  whole);
    return dataset_check_text(dataset_text(dataset, &row), !row.salt_at, err) &&
           dataset_check_text(span_after(whole, row.len), false, err);
}

struct row_details dataset_details(const struct dataset *dataset, const struct dataset_row *row) {
    return row->details ? dataset->details[row->details - 1] : (struct row_details){0};
}

bool dataset_read(struct dataset *dataset, const char *path,
                  const struct dataset_settings *settings, struct error *err) {
    *dataset = (struct dataset){.ignored = json_array()};
    struct dataset_builder builder = {dataset, .settings = settings, .path = path};
    struct buf start = {0};
    bool ok = input_peek(path, &start, err) &&
              (text_starts_json_records(buf_span(&start))
                   ? dataset_read_json(&builder, path, err)
                   : dataset_read_text(&builder, path, buf_span(&start), err));
    buf_fini(&start);
    return ok && (dataset->row_count || fail(err, "%s holds no prompts", path));
}

void dataset_shuffle(struct dataset *dataset, uint64_t seed) {
    struct random random = random_keyed(seed, UINT64_MAX - 1);
    for (size_t i = dataset->row_count; i > 1; i--) {
        struct dataset_row *other = &dataset->rows[random_below(&random, (uint32_t)i)],
                           last = dataset->rows[i - 1];
        dataset->rows[i - 1] = *other;
        *other = last;
    }
}

void dataset_fini(struct dataset *dataset) {
    buf_fini(&dataset->text);
    free(dataset->rows);
    free(dataset->details);
    free(dataset->attachments);
    media_store_fini(&dataset->media);
    json_decref(dataset->ignored);
    json_decref(dataset->models);
}
