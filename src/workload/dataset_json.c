/* Data sets in JSON: prompts, messages, ShareGPT and OpenAI batch files. */
#include "base/json.h"
#include "base/memory.h"
#include "logs/json_records.h"
#include "workload/dataset.h"

/* As much text as costs what a chat template adds. */
enum { TEMPLATE_BYTES_A_MESSAGE = 40 };

enum speaker { SPEAKER_OTHER, SPEAKER_SYSTEM, SPEAKER_USER, SPEAKER_MODEL };

struct message {
    enum speaker speaker;
    struct span whole, text; /* the first text of its content */
    size_t text_bytes;
    bool has_parts; /* besides that text */
};

/* What one record holds, as spans of it. */
struct record {
    struct span prompt, input, url, body, tools, tool_choice;
    int prompt_rank;
    double output_tokens;
    bool has_length, has_messages, is_sharegpt, is_trace;
};

struct reader {
    struct dataset_builder *builder;
    struct record record;
    struct message *messages;
    size_t message_count, message_room;
};

static enum speaker speaker_named(struct span name) {
    static const char *const models[] = {"assistant", "gpt",   "chatgpt", "bing",
                                         "bard",      "model", "bot"};
    for (size_t i = 0; i < COUNT_OF(models); i++)
        if (span_is_like(name, models[i]))
            return SPEAKER_MODEL;
    if (span_is_like(name, "user") || span_is_like(name, "human"))
        return SPEAKER_USER;
    return span_is_like(name, "system") || span_is_like(name, "developer") ? SPEAKER_SYSTEM
                                                                           : SPEAKER_OTHER;
}

/* A string, or a list of strings or of parts. */
static void scan_content(struct json_scan *scan, struct message *message) {
    struct span text;
    char first = json_scan_peek(scan);
    if (first == '[') {
        int parts = 0;
        for (json_scan_enter(scan, '['); json_scan_element(scan); parts++)
            scan_content(scan, message);
        message->has_parts = parts > (message->text.at != NULL);
    } else if (first == '{') {
        for (json_scan_enter(scan, '{'); json_scan_member(scan, &text);)
            span_is(text, "text") ? scan_content(scan, message) : json_scan_skip(scan);
    } else if (json_scan_string(scan, &text)) {
        message->text = message->text.at ? message->text : text;
        message->text_bytes += text.len;
    }
}

static void scan_message(struct reader *reader, struct json_scan *scan) {
    json_scan_peek(scan);
    struct message message = {.whole.at = scan->at};
    struct span key, name;
    for (bool entered = json_scan_enter(scan, '{'); entered && json_scan_member(scan, &key);) {
        if (span_is(key, "content") || span_is(key, "value")) {
            scan_content(scan, &message);
        } else if (!span_is(key, "role") && !span_is(key, "from")) {
            json_scan_skip(scan);
        } else {
            reader->record.is_sharegpt |= span_is(key, "from");
            message.speaker = json_scan_string(scan, &name) ? speaker_named(name) : SPEAKER_OTHER;
        }
    }
    message.whole.len = (size_t)(scan->at - message.whole.at);
    if (reader->message_count == reader->message_room)
        reader->messages = resize(
            reader->messages, reader->message_room = 2 * reader->message_room + 16, sizeof message);
    reader->messages[reader->message_count++] = message;
}

static void scan_messages(struct reader *reader, struct json_scan *scan) {
    reader->message_count = 0;
    reader->record.has_messages = json_scan_enter(scan, '[');
    while (reader->record.has_messages && json_scan_element(scan))
        scan_message(reader, scan);
}

static void keep_raw(struct record *record, struct span key, struct span value, char first) {
    if (span_is(key, "body") && first == '{')
        record->body = value;
    else if (span_is(key, "tools") && first == '[')
        record->tools = value;
    else if (span_is(key, "tool_choice"))
        record->tool_choice = value;
}

static void scan_member(struct reader *reader, struct json_scan *scan, struct span key) {
    struct record *record = &reader->record;
    char first = json_scan_peek(scan);
    int rank = dataset_prompt_rank(key);
    if (span_is_like(key, "conversations") || span_is_like(key, "conversation")) {
        record->is_sharegpt = true;
        scan_messages(reader, scan);
    } else if (span_is_like(key, "messages") || (!rank && first == '[')) {
        scan_messages(reader, scan);
    } else if (span_is(key, "input") && first == '"') {
        json_scan_string(scan, &record->input);
    } else if (rank >= 0 && (record->prompt_rank < 0 || rank < record->prompt_rank) &&
               (first == '"' || first == 'n')) {
        record->prompt_rank = rank;
        json_scan_string(scan, &record->prompt);
    } else if (dataset_names_length(key) && first != 'n') {
        record->has_length = true;
        json_scan_number(scan, &record->output_tokens);
    } else if (span_is(key, "url")) {
        json_scan_string(scan, &record->url);
    } else {
        record->is_trace |= span_is(key, "input_length");
        keep_raw(record, key, json_scan_raw(scan), first);
    }
}

static void scan_record(void *context, struct json_scan *scan) {
    struct reader *reader = context;
    reader->record = (struct record){.prompt_rank = -1};
    reader->message_count = 0;
    if (json_scan_peek(scan) == '"') {
        reader->record.prompt_rank = 0;
        json_scan_string(scan, &reader->record.prompt);
        return;
    }
    struct span key;
    for (json_scan_enter(scan, '{'); json_scan_member(scan, &key);)
        scan_member(reader, scan, key);
}

static bool set_api(struct dataset *dataset, const char *api, struct error *err) {
    if (dataset->api && strcmp(dataset->api, api) != 0)
        return fail(err, "this row is for %s and an earlier one for %s; keep one API to a file",
                    api, dataset->api);
    dataset->api = api;
    return true;
}

static bool add_text(struct reader *reader, struct span text, struct dataset_turn turn,
                     struct error *err) {
    struct dataset_builder *builder = reader->builder;
    buf_add(&builder->dataset->text, text);
    turn.text_bytes = (uint32_t)(builder->dataset->text.len - builder->turn_start);
    return dataset_end_turn(builder, turn, err);
}

static uint32_t reply_bytes_after(const struct reader *reader, size_t index) {
    bool has_reply =
        index + 1 < reader->message_count && reader->messages[index + 1].speaker == SPEAKER_MODEL;
    return has_reply ? (uint32_t)reader->messages[index + 1].text_bytes : 0;
}

/* What the user said, a turn each. A system message opens the first. */
static bool add_user_turns(struct reader *reader, struct dataset_turn turn, struct error *err) {
    const struct dataset_settings *settings = reader->builder->settings;
    struct span system = {0};
    int left = settings->turns;
    for (size_t i = 0; left && i < reader->message_count; i++) {
        const struct message *message = &reader->messages[i];
        if (message->has_parts || reader->record.tools.at)
            return fail(err, "tools, images and several parts cannot be cut or carried forward; "
                             "leave out --input-tokens and --turns, or use rows of plain text");
        if (message->speaker == SPEAKER_SYSTEM && left == settings->turns && settings->wants_text)
            system = message->text;
        if (message->speaker != SPEAKER_USER || !span_trim(message->text).len)
            continue;
        buf_add(&reader->builder->dataset->text, system);
        buf_add_text(&reader->builder->dataset->text, system.len ? "\\n\\n" : "");
        system.len = 0;
        turn.reply_bytes = reply_bytes_after(reader, i);
        if (!add_text(reader, message->text, turn, err))
            return false;
        left--;
    }
    dataset_end_row(reader->builder, FORM_TEXT);
    return true;
}

/* Appends `raw`, and if `text` within it is the turn's first, notes that the salt goes there. */
static void add_raw(struct dataset_builder *builder, struct span raw, struct span text,
                    struct dataset_turn *turn) {
    struct buf *out = &builder->dataset->text;
    if (turn->salt_at == NO_SALT_PLACE && text.at)
        turn->salt_at = (uint32_t)(out->len - builder->turn_start + (size_t)(text.at - raw.at));
    buf_add(out, raw);
}

static void add_member(struct buf *out, const char *name, struct span value) {
    if (value.at) {
        buf_printf(out, ",\"%s\":", name);
        buf_add(out, value);
    }
}

/* A closing reply is what the server is to write, so it is not sent. */
static bool add_messages(struct reader *reader, struct dataset_turn turn, struct error *err) {
    struct dataset_builder *builder = reader->builder;
    struct buf *out = &builder->dataset->text;
    size_t count = reader->message_count;
    while (count && reader->messages[count - 1].speaker == SPEAKER_MODEL)
        count--;
    turn.salt_at = NO_SALT_PLACE;
    for (size_t i = 0; i < count; i++) {
        const struct message *message = &reader->messages[i];
        if (message->whole.at[0] != '{')
            return fail(err, "each message must be an object with a role and a content");
        buf_add_text(out, i ? "," : "\"messages\":[");
        add_raw(builder, message->whole, message->text, &turn);
        turn.text_bytes += (uint32_t)message->text_bytes + TEMPLATE_BYTES_A_MESSAGE;
    }
    if (count) {
        buf_add_text(out, "]");
        add_member(out, "tools", reader->record.tools);
        add_member(out, "tool_choice", reader->record.tool_choice);
        turn.reply_bytes = reply_bytes_after(reader, count - 1);
    }
    bool ok = !count || dataset_end_turn(builder, turn, err);
    dataset_end_row(builder, FORM_MESSAGES);
    return ok && set_api(builder->dataset, "chat", err);
}

/* Notes how long a member of a body makes the request, and returns its first text. */
static struct span size_up(struct reader *reader, struct span key, struct span value,
                           struct dataset_turn *turn) {
    struct json_scan scan = json_scan_of(value);
    struct message content = {0};
    double length;
    if (dataset_names_length(key) && json_scan_number(&scan, &length))
        dataset_take_length(length, &turn->output_tokens, &(struct error){0});
    if (span_is(key, "prompt") || span_is(key, "input")) {
        scan_content(&scan, &content);
        turn->text_bytes = (uint32_t)content.text.len;
    }
    if (!span_is(key, "messages"))
        return content.text;
    scan_messages(reader, &scan);
    for (size_t i = reader->message_count; i--;) {
        turn->text_bytes += (uint32_t)reader->messages[i].text_bytes + TEMPLATE_BYTES_A_MESSAGE;
        content = reader->messages[i].text.at ? reader->messages[i] : content;
    }
    return content.text;
}

static bool add_body(struct reader *reader, struct error *err) {
    struct dataset_builder *builder = reader->builder;
    struct buf *out = &builder->dataset->text;
    struct span url = reader->record.url, key;
    const char *api = memmem(url.at, url.len, "chat", 4)           ? "chat"
                      : memmem(url.at, url.len, "completions", 11) ? "completions"
                      : memmem(url.at, url.len, "embeddings", 10)  ? "embeddings"
                                                                   : NULL;
    if (!api)
        return fail(err, "the url must be that of chat completions, completions or embeddings");
    if (builder->settings->wants_text)
        return fail(err, "a batch file's bodies go as they are; leave out --input-tokens, "
                         "--lengths, --turns and --inputs");
    struct dataset_turn turn = {.salt_at = NO_SALT_PLACE};
    struct json_scan scan = json_scan_of(reader->record.body);
    for (json_scan_enter(&scan, '{'); json_scan_member(&scan, &key);) {
        struct span value = json_scan_raw(&scan);
        if (json_member_named(builder->settings->replaced_fields, key))
            continue;
        buf_printf(out, "%s\"%.*s\":", out->len > builder->turn_start ? "," : "", (int)key.len,
                   key.at);
        struct span text = size_up(reader, key, value, &turn);
        add_raw(builder, value, text, &turn);
    }
    bool ok = out->len == builder->turn_start || dataset_end_turn(builder, turn, err);
    dataset_end_row(builder, FORM_BODY);
    return ok && set_api(builder->dataset, api, err);
}

static bool keep_record(void *context, struct error *err) {
    struct reader *reader = context;
    const struct record *record = &reader->record;
    struct dataset *dataset = reader->builder->dataset;
    bool is_batch = record->body.at && record->url.at;
    if (dataset->kind && is_batch != !strcmp(dataset->kind, "batch"))
        return fail(err, "batch requests and plain prompts are mixed; keep one kind to a file");
    if (!dataset->kind)
        dataset->kind = is_batch ? "batch" : record->is_sharegpt ? "sharegpt" : "jsonl";
    if (is_batch)
        return add_body(reader, err);
    if (record->prompt_rank < 0 && !record->input.at && !record->has_messages)
        return record->is_trace
                   ? fail(err, "this is a trace, with lengths and no prompts; give it as --trace")
                   : fail(err, "the record has no prompt, question or text as a string, and no "
                               "messages, conversations or body; rename its field");
    struct dataset_turn turn = {0};
    if (record->has_length && !dataset_take_length(record->output_tokens, &turn.output_tokens, err))
        return false;
    if (record->has_messages)
        return record->is_sharegpt || reader->builder->settings->wants_text
                   ? add_user_turns(reader, turn, err)
                   : add_messages(reader, turn, err);
    /* An instruction comes with the input that it is about. */
    struct span last = record->prompt;
    if (record->input.len && (record->prompt_rank < 0 ||
                              record->prompt_rank == dataset_prompt_rank(span_of("instruction")))) {
        buf_add(&dataset->text, record->prompt);
        buf_add_text(&dataset->text, record->prompt.len ? "\\n\\n" : "");
        last = record->input;
    }
    bool ok = !span_trim(last).len || add_text(reader, last, turn, err);
    dataset_end_row(reader->builder, FORM_TEXT);
    return ok;
}

bool dataset_read_json(struct dataset_builder *builder, const char *path, struct error *err) {
    struct reader reader = {.builder = builder};
    bool ok = json_records_read(
        path,
        &(struct json_records_reader){scan_record, keep_record, &reader, &builder->dataset->is_cut},
        err);
    free(reader.messages);
    return ok;
}
