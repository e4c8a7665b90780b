/* Sorts the JSON of a record into members and messages. A record that a read cut short is scanned
 * again. */
#include <stdlib.h>

#include "base/json.h"
#include "workload/record.h"

enum speaker record_speaker_named(struct span name) {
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

void record_scan_content(struct json_scan *scan, struct file_message *message) {
    struct span text;
    char first = json_scan_peek(scan);
    if (first == '[') {
        int parts = 0;
        for (json_scan_enter(scan, '['); json_scan_element(scan); parts++)
            record_scan_content(scan, message);
        message->has_parts = parts > (message->text.at != NULL);
    } else if (first == '{') {
        for (json_scan_enter(scan, '{'); json_scan_member(scan, &text);) {
            message->has_odd_part |= span_is(text, "value");
            if (span_is(text, "text"))
                record_scan_content(scan, message);
            else
                json_scan_skip(scan);
        }
    } else if (json_scan_string(scan, &text)) {
        message->text = message->text.at ? message->text : text;
        message->last_text = text;
        message->text_bytes += text.len;
    }
}

void record_add_message(struct record *record, struct file_message message) {
    if (record->message_count == record->message_room)
        APPEND(record->messages, record->message_room) = message;
    record->messages[record->message_count++] = message;
}

static void scan_message(struct record *record, struct json_scan *scan) {
    json_scan_peek(scan);
    struct file_message message = {.whole.at = scan->at};
    struct span key, name;
    for (bool entered = json_scan_enter(scan, '{'); entered && json_scan_member(scan, &key);) {
        if (span_is(key, "content") || span_is(key, "value")) {
            record_scan_content(scan, &message);
        } else if (span_is(key, "role") || span_is(key, "from")) {
            record->is_sharegpt |= span_is(key, "from");
            message.speaker =
                json_scan_string(scan, &name) ? record_speaker_named(name) : SPEAKER_OTHER;
        } else {
            bool is_media = record_key_names_files(key);
            bool is_prefix = span_is(key, "prefix"), is_set = !column_is_empty(json_scan_raw(scan));
            message.has_own_files |= is_set && is_media;
            message.has_parts |= message.has_own_files;
            message.is_prefix |= is_set && is_prefix;
        }
    }
    message.whole.len = (size_t)(scan->at - message.whole.at);
    record_add_message(record, message);
}

void record_scan_messages(struct record *record, struct json_scan *scan) {
    record->message_count = 0;
    record->has_messages = json_scan_enter(scan, '[');
    while (record->has_messages && json_scan_element(scan))
        scan_message(record, scan);
}

static void add_member(struct record *record, struct member member) {
    if (record->member_count == record->member_room)
        APPEND(record->members, record->member_room) = member;
    record->members[record->member_count++] = member;
}

static void scan_members(struct record *record, struct json_scan *scan, enum column_role within) {
    struct span key;
    for (bool entered = json_scan_enter(scan, '{'); entered && json_scan_member(scan, &key);) {
        struct column column = column_at(&record->columns, record->member_count, key);
        if (key.at == scan->key) /* the scanner reuses this buffer for the next escaped key */
            key = span_of(column.field ? column.field->name : "a field with an escape in its name");
        char first = json_scan_peek(scan);
        bool is_prompt_list = column.role == COLUMN_PROMPT && !column.rank && first == '[';
        if (within && column.role != COLUMN_FIELD && column.role != COLUMN_LENGTH) {
            column.role = within == COLUMN_EXTRA_BODY ? COLUMN_FIELD : COLUMN_OTHER;
        } else if ((column.role == COLUMN_EXTRA_BODY || column.role == COLUMN_SETTINGS) &&
                   first == '{') {
            scan_members(record, scan, column.role);
            continue;
        } else if (is_prompt_list || (first == '[' && (column.role == COLUMN_MESSAGES ||
                                                       column.role == COLUMN_CONVERSATION))) {
            record->is_sharegpt |= column.role == COLUMN_CONVERSATION;
            record_scan_messages(record, scan);
            continue;
        }
        add_member(record, (struct member){key, json_scan_raw(scan), column});
    }
}

void record_scan(struct record *record, struct json_scan *scan) {
    record->member_count = 0;
    record_scan_more(record, scan);
}

void record_scan_more(struct record *record, struct json_scan *scan) {
    record->message_count = 0;
    record->has_messages = record->is_sharegpt = false;
    if (json_scan_peek(scan) == '"')
        add_member(record, (struct member){
                               span_of("prompt"), json_scan_raw(scan), {.role = COLUMN_PROMPT}});
    else
        scan_members(record, scan, COLUMN_OTHER);
}

const struct member *record_find(const struct record *record, enum column_role role) {
    for (size_t i = 0; i < record->member_count; i++)
        if (record->members[i].column.role == role && !span_is(record->members[i].value, "null"))
            return &record->members[i];
    return NULL;
}

struct span record_take(struct record *record, const char *key) {
    struct span value = span_of("");
    for (size_t i = 0; i < record->member_count; i++) {
        struct member *member = &record->members[i];
        if (member->column.role == COLUMN_TAKEN || !span_is(member->key, key))
            continue;
        member->column.role = COLUMN_TAKEN;
        value = span_is(member->value, "null") ? value : member->value;
    }
    return value;
}

void record_fini(struct record *record) {
    free(record->members);
    free(record->messages);
    buf_fini(&record->fields);
    buf_fini(&record->system);
    buf_fini(&record->prompt);
}
