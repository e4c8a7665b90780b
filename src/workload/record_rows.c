/* Makes a row of a record: prompts, messages, ShareGPT and OpenAI batch requests. */
#include "base/json.h"
#include "workload/record_media.h"

/* The tokens that a chat template adds to a message, as bytes of text. */
enum { TEMPLATE_BYTES_PER_MESSAGE = 40 };

/* A row that is being built. */
struct draft {
    struct record *record;
    struct dataset_builder *builder;
    struct buf *out;
    struct dataset_row row;
    struct row_details details;
    struct record_media media;
    struct error *err;
};

static uint32_t place(const struct draft *draft) {
    return (uint32_t)(draft->out->len - draft->builder->row_start);
}

static bool set_api(const struct draft *draft, const char *api) {
    struct dataset *dataset = draft->builder->dataset;
    if (dataset->api && strcmp(dataset->api, api) != 0)
        return fail(draft->err,
                    "this row is for %s and an earlier one for %s; keep one API to a file", api,
                    dataset->api);
    dataset->api = api;
    return true;
}

static bool end_row(struct draft *draft, enum prompt_form form) {
    draft->row.form = (uint8_t)form;
    draft->details.tools_at += draft->details.tools_len ? place(draft) : 0;
    buf_add(draft->out, buf_span(&draft->record->fields));
    return dataset_end_row(draft->builder, draft->row, draft->details, draft->err) &&
           (!(draft->details.traits & HAS_TOOLS) ||
            set_api(draft, draft->builder->settings->apis.of_messages));
}

static bool count_empty(const struct draft *draft) {
    draft->builder->dataset->empty_rows++;
    return true;
}

static uint32_t reply_bytes_after(const struct record *record, size_t index) {
    bool has_reply =
        index + 1 < record->message_count && record->messages[index + 1].speaker == SPEAKER_MODEL;
    return has_reply ? (uint32_t)record->messages[index + 1].text_bytes : 0;
}

static bool add_text(struct draft *draft, struct span text) {
    struct span system = buf_span(&draft->record->system);
    buf_add(draft->out, system);
    buf_add_text(draft->out, system.len ? PARAGRAPH_BREAK : "");
    if (!draft->builder->settings->cuts_text) {
        draft->details.system_len = (uint32_t)system.len;
        draft->details.preamble_end = place(draft) + (uint32_t)draft->record->prefix_len;
    }
    if (record_media_is_any(&draft->media))
        record_media_add_text(&draft->media, text);
    else
        buf_add(draft->out, text);
    draft->row.text_bytes = place(draft);
    return end_row(draft, FORM_TEXT);
}

/* The user's first message, after any system prompt. */
static bool add_first_question(struct draft *draft) {
    struct record *record = draft->record;
    for (size_t i = 0; i < record->message_count; i++) {
        const struct file_message *message = &record->messages[i];
        if (message->has_parts)
            return fail(draft->err, "images and several parts cannot be cut or joined; leave "
                                    "out --input-tokens, or give the file as --sessions");
        if (message->speaker == SPEAKER_SYSTEM)
            record_add_paragraph(&record->system, message->text);
        if (message->speaker == SPEAKER_USER && span_trim(message->text).len) {
            draft->row.reply_bytes = reply_bytes_after(record, i);
            return add_text(draft, message->text);
        }
    }
    return count_empty(draft);
}

/* `message` lies within `raw`, which is about to be appended. */
static void note_texts(struct draft *draft, struct span raw, const struct file_message *message) {
    draft->row.text_bytes += (uint32_t)message->text_bytes;
    if (!message->text.at)
        return;
    uint32_t begin = place(draft) + (uint32_t)(message->text.at - raw.at);
    uint32_t end =
        place(draft) + (uint32_t)(message->last_text.at + message->last_text.len - raw.at);
    bool opens = draft->row.salt_at == NO_SALT_PLACE;
    if (message->speaker == SPEAKER_SYSTEM &&
        (opens || draft->details.preamble_end == draft->details.prompt_end))
        draft->details.preamble_end = end;
    draft->row.salt_at = opens ? begin : draft->row.salt_at;
    draft->details.prompt_end = end;
}

static bool add_message_with_files(struct draft *draft, const struct file_message *message) {
    struct text_bounds texts = {draft->row.salt_at, draft->details.prompt_end};
    bool ok = record_media_add_message(&draft->media, message, &texts);
    draft->row.salt_at = texts.begin;
    draft->details.prompt_end = texts.end;
    draft->row.text_bytes += (uint32_t)message->text_bytes + TEMPLATE_BYTES_PER_MESSAGE;
    return ok;
}

static bool add_message(struct draft *draft, const struct file_message *message) {
    struct span whole = message->whole;
    if (whole.at && whole.at[0] != '{')
        return fail(draft->err, "each message must be an object with a role and a content");
    buf_add_text(draft->out, place(draft) ? "," : "\"messages\":[");
    if (message->speaker == SPEAKER_USER && record_media_is_any(&draft->media))
        return add_message_with_files(draft, message);
    if (!whole.at)
        buf_printf(draft->out, "{\"role\":\"%s\",\"content\":\"", speaker_role(message->speaker));
    note_texts(draft, whole.at ? whole : message->text, message);
    buf_add(draft->out, whole.at ? whole : message->text);
    buf_add_text(draft->out, whole.at ? "" : "\"}");
    draft->row.text_bytes += TEMPLATE_BYTES_PER_MESSAGE;
    return true;
}

/* DeepSeek and Mistral mark the message, and vLLM and SGLang the request. */
static bool is_to_be_continued(const struct draft *draft, const struct file_message *message) {
    static const char field[] = "\"continue_final_message\":true";
    struct span fields = buf_span(&draft->record->fields);
    return message->is_prefix || memmem(fields.at, fields.len, field, strlen(field)) ||
           json_is_true(
               json_at(draft->builder->settings->replaced_fields, "continue_final_message"));
}

/* A closing reply is what the server is to write, so it is not sent. */
static bool add_messages(struct draft *draft) {
    const struct record *record = draft->record;
    size_t count = record->message_count;
    while (count && record->messages[count - 1].speaker == SPEAKER_MODEL &&
           !is_to_be_continued(draft, &record->messages[count - 1]))
        count--;
    draft->row.salt_at = NO_SALT_PLACE;
    struct file_message system = record_message_of(SPEAKER_SYSTEM, buf_span(&record->system));
    bool ok = !count || !system.text.len || add_message(draft, &system);
    for (size_t i = 0; ok && i < count; i++)
        ok = add_message(draft, &record->messages[i]);
    if (ok && count) {
        buf_add_text(draft->out, "]");
        draft->row.reply_bytes = reply_bytes_after(record, count - 1);
        ok = end_row(draft, FORM_MESSAGES);
    }
    return ok && (count || count_empty(draft)) &&
           set_api(draft, draft->builder->settings->apis.of_messages);
}

static bool lists_objects(struct span value) {
    struct json_scan scan = json_scan_of(value);
    return json_scan_enter(&scan, '[') && json_scan_peek(&scan) == '{';
}

/* Notes what a member of a body holds, just before it is appended. */
static void note_body_member(struct draft *draft, struct span key, struct span value) {
    struct record *record = draft->record;
    struct json_scan scan = json_scan_of(value);
    struct column column = column_named(key);
    struct file_message content = {0};
    double length;
    if ((column.role == COLUMN_LENGTH || span_is(key, "max_output_tokens")) &&
        json_scan_number(&scan, &length)) {
        dataset_take_length(length, &draft->row.output_tokens, &(struct error){0});
    } else if (span_is(key, "prompt") || (span_is(key, "input") && !lists_objects(value))) {
        record_scan_content(&scan, &content);
        /* Each prompt of a list is answered as a choice. */
        draft->details.traits |= content.has_parts && content.text.at ? ASKS_FOR_SEVERAL : 0;
        content = record_message_of(SPEAKER_OTHER, content.text);
        note_texts(draft, value, &content);
    } else if (span_is(key, "messages") || span_is(key, "input")) {
        record_scan_messages(record, &scan);
        for (size_t i = 0; i < record->message_count; i++)
            note_texts(draft, value, &record->messages[i]);
        draft->row.text_bytes += (uint32_t)record->message_count * TEMPLATE_BYTES_PER_MESSAGE;
    } else if (!span_is(value, "null")) {
        record_note_field(&draft->builder->dataset->models, column.field, value, place(draft),
                          &draft->details);
    }
}

/* `url` is JSON, in which some writers escape the slashes. */
static const char *api_of_url(const struct draft *draft, struct span url) {
    json_t *text = json_loadb(url.at, url.len, JSON_DECODE_ANY, NULL);
    const char *api = draft->builder->settings->apis.of_url(
        json_is_string(text) ? json_string_value(text) : "", draft->err);
    json_decref(text);
    return api;
}

static bool add_body(struct draft *draft, struct span url, struct span body) {
    const char *api = api_of_url(draft, url);
    if (!api)
        return false;
    if (draft->builder->settings->cuts_text)
        return fail(draft->err, "a batch file's bodies go as they are; leave out --input-tokens, "
                                "--lengths and --inputs");
    draft->row.salt_at = NO_SALT_PLACE;
    struct json_scan scan = json_scan_of(body);
    struct span key;
    for (json_scan_enter(&scan, '{'); json_scan_member(&scan, &key);) {
        struct span value = json_scan_raw(&scan);
        if (json_member_named(draft->builder->settings->replaced_fields, key) ||
            (span_is(key, "model") && span_is(value, "null")))
            continue;
        buf_printf(draft->out, "%s\"%.*s\":", place(draft) ? "," : "", (int)key.len, key.at);
        note_body_member(draft, key, value);
        buf_add(draft->out, value);
    }
    draft->row.form = FORM_BODY;
    bool ok = place(draft) ? dataset_end_row(draft->builder, draft->row, draft->details, draft->err)
                           : count_empty(draft);
    return ok && set_api(draft, api);
}

static bool refuse_promptless(const struct record *record, struct error *err) {
    for (size_t i = 0; i < record->member_count; i++)
        if (column_marks_session(record->members[i].key))
            return columns_refuse_session(err);
    for (size_t i = 0; i < record->member_count; i++)
        if (span_is(record->members[i].key, "input_length"))
            return fail(err, "this is a trace, with lengths and no prompts; give it as --trace");
    return fail(err, "the record has no prompt, question or text as a string, and no messages, "
                     "conversations or body; rename its field");
}

/* The rest of such a record is its reference transcript and notes, which are not sent. */
static bool add_audio(struct draft *draft) {
    const struct record *record = draft->record;
    if (draft->media.queues[0].count || draft->media.queues[1].count != 1)
        return fail(draft->err, "a row to transcribe needs one audio file and no image, as in "
                                "{\"audio\": \"clip.wav\"}; mend it, or leave out --dataset");
    for (const struct member *member = record->members;
         member < record->members + record->member_count; member++) {
        if (!record_take_length(member, &draft->row.output_tokens, draft->err))
            return false;
        if (member->column.role != COLUMN_TAKEN && member->column.role != COLUMN_LENGTH)
            columns_note_ignored(draft->builder->dataset->ignored, member->key);
    }
    if (record->has_messages)
        columns_note_ignored(draft->builder->dataset->ignored, span_of("messages"));
    return add_text(draft, span_of(""));
}

/* One question, with at most a system prompt before it and its answer after it. */
static bool is_one_question(const struct record *record) {
    size_t at = record->message_count && record->messages->speaker == SPEAKER_SYSTEM;
    for (size_t i = 0; i < record->message_count; i++)
        if (record->messages[i].has_parts || record->messages[i].is_prefix ||
            (i >= at && record->messages[i].speaker != (i == at ? SPEAKER_USER : SPEAKER_MODEL)))
            return false;
    return at < record->message_count && span_trim(record->messages[at].text).len;
}

static bool add_prompt(struct draft *draft) {
    struct record *record = draft->record;
    struct dataset *dataset = draft->builder->dataset;
    const struct dataset_settings *settings = draft->builder->settings;
    struct error *err = draft->err;
    if (!record_media_take(&draft->media, record))
        return false;
    if (settings->sends_only_audio)
        return add_audio(draft);
    if (!record_has_prompt(record) && !record_media_is_any(&draft->media))
        return refuse_promptless(record, err);
    if (record_lists_conversations(record))
        return columns_refuse_session(err);
    for (size_t i = 0; i < record->message_count; i++)
        if (record->messages[i].has_odd_part)
            return fail(err, "a content part has a \"value\", which servers do not read; write "
                             "OpenAI's content parts, or give a file with no media as --sessions");
    struct field_rules rules = {settings->replaced_fields, dataset->ignored, &dataset->models,
                                .cuts_text = settings->cuts_text};
    if (!record_resolve(record, dataset->ignored, &draft->row.output_tokens, err) ||
        !record_gather_fields(record, &rules, &draft->details, err) ||
        !record_media_match(&draft->media, record))
        return false;
    bool is_plain = record->has_messages ? record->is_sharegpt : record->message_count <= 1;
    if (!record_media_is_any(&draft->media))
        return is_plain || settings->cuts_text ? add_first_question(draft) : add_messages(draft);
    if (settings->cuts_text)
        return fail(err, "a row with images or audio cannot be cut or joined; leave out "
                         "--input-tokens, --lengths and --inputs");
    if (!record->message_count)
        return add_text(draft, span_of(""));
    return is_plain || is_one_question(record) ? add_first_question(draft) : add_messages(draft);
}

bool record_keep(struct record *record, struct dataset_builder *builder, struct error *err) {
    struct dataset *dataset = builder->dataset;
    struct draft draft = {.record = record,
                          .builder = builder,
                          .out = &dataset->text,
                          .media = {builder, .err = err},
                          .err = err};
    const struct member *url = record_find(record, COLUMN_URL),
                        *body = record_find(record, COLUMN_BODY);
    bool is_batch = url && body && body->value.at[0] == '{';
    if (dataset->kind && is_batch != !strcmp(dataset->kind, "batch"))
        return fail(err, "batch requests and plain prompts are mixed; keep one kind to a file");
    const char *prompt_kind = record->is_sharegpt ? "sharegpt" : "jsonl";
    if (!dataset->kind)
        dataset->kind = is_batch ? "batch" : prompt_kind;
    if (is_batch)
        return add_body(&draft, url->value, body->value);

    struct json_scan turns = json_scan_of(record_take_turns(record));
    if (json_scan_enter(&turns, '[') && json_scan_element(&turns)) {
        record_scan_more(record, &turns);
        if (json_scan_element(&turns))
            columns_note_ignored(dataset->ignored, span_of("turns after the first (see --turns)"));
    }
    bool ok = add_prompt(&draft);
    record_media_fini(&draft.media);
    return ok;
}
