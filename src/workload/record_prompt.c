/* Puts together what a record says: its messages, or its history, context and prompt. */
#include "base/memory.h"
#include "workload/record.h"

struct sorter {
    struct record *record;
    json_t *ignored;
    struct error *err;
};

void record_add_paragraph(struct buf *out, struct span text) {
    buf_add_text(out, out->len && text.len ? PARAGRAPH_BREAK : "");
    buf_add(out, text);
}

struct file_message record_message_of(enum speaker speaker, struct span text) {
    return (struct file_message){
        .speaker = speaker, .text = text, .last_text = text, .text_bytes = text.len};
}

/* Every string and number of a value, such as the passages or the table of a context. */
static void add_strings(struct buf *out, struct json_scan *scan) {
    struct span text;
    char first = json_scan_peek(scan);
    if (first == '[') {
        for (json_scan_enter(scan, '['); json_scan_element(scan);)
            add_strings(out, scan);
    } else if (first == '{') {
        for (json_scan_enter(scan, '{'); json_scan_member(scan, &text);) {
            struct json_scan ahead = *scan;
            struct span value = span_is(text, "type") ? json_scan_raw(&ahead) : span_of("");
            if (span_is_among(text, "role cache_control") || span_is(value, "\"text\"") ||
                span_is(value, "\"input_text\""))
                json_scan_skip(scan);
            else
                add_strings(out, scan);
        }
    } else if (first != '"') {
        text = json_scan_raw(scan);
        record_add_paragraph(out, strchr("nN", first) ? span_of("") : text);
    } else if (json_scan_string(scan, &text) && span_trim(text).len) {
        record_add_paragraph(out, text);
    }
}

static bool holds_media_part(struct span value) {
    static const char *const keys[] = {"\"image_url\"", "\"input_audio\"", "\"audio_url\"",
                                       "\"video_url\"", "\"image\"",       "\"file_data\""};
    for (size_t i = 0; strchr("[{", value.at[0]) && i < COUNT_OF(keys); i++)
        if (memmem(value.at, value.len, keys[i], strlen(keys[i])))
            return true;
    return false;
}

static struct span inside_of(const struct member *member) {
    return member && member->value.at[0] == '"'
               ? (struct span){member->value.at + 1, member->value.len - 2}
               : span_of("");
}

static void ignore(const struct sorter *sorter, const struct member *member) {
    columns_note_ignored(sorter->ignored, member->key);
}

/* Appends the members of a role, but none that `prompt` already holds: some files give a prompt
 * both whole and in parts. */
static void add_role(const struct sorter *sorter, enum column_role role, struct span prompt,
                     struct buf *out) {
    const struct record *record = sorter->record;
    for (const struct member *member = record->members;
         member < record->members + record->member_count; member++) {
        struct span part = inside_of(member);
        size_t before = out->len;
        struct json_scan scan = json_scan_of(member->value);
        /* An instruction may well be about a zero, or an empty list. */
        bool is_literal =
            role == COLUMN_INPUT && (span_trim(part).len || span_is(member->value, "0"));
        if (member->column.role != role || (column_is_empty(member->value) && !is_literal))
            continue;
        bool is_text = role == COLUMN_INPUT || strchr("\"[{", member->value.at[0]);
        if (is_text && (!part.len || !memmem(prompt.at, prompt.len, part.at, part.len)))
            add_strings(out, &scan);
        if (out->len == before)
            ignore(sorter, member);
    }
}

/* A file merged from several has every prompt column, and each row fills just one. */
static int rank_of(const struct member *prompt) {
    enum { EMPTY_RANK = 100 };
    return prompt->column.rank + (inside_of(prompt).len ? 0 : EMPTY_RANK);
}

static const struct member *best_prompt(const struct record *record) {
    const struct member *best = NULL;
    for (const struct member *member = record->members;
         member < record->members + record->member_count; member++)
        if (member->column.role == COLUMN_PROMPT && strchr("\"n", member->value.at[0]) &&
            (!best || rank_of(member) < rank_of(best)))
            best = member;
    return best;
}

/* Joins the prefix, the context, the prompt itself, and the input that an instruction is about. */
static struct span whole_prompt(const struct sorter *sorter, const struct member *best) {
    struct buf *whole = &sorter->record->prompt;
    struct span prompt = inside_of(best);
    bool is_instruction = best && span_is_like(best->key, "instruction");
    if (sorter->record->member_count == 1 && best)
        return prompt;
    whole->len = 0;
    add_role(sorter, COLUMN_PREFIX, prompt, whole);
    sorter->record->prefix_len = whole->len;
    add_role(sorter, COLUMN_CONTEXT, prompt, whole);
    size_t lead_len = whole->len;
    if (whole->len && whole->len == sorter->record->prefix_len) {
        bool ends_line = whole->len > 1 && !memcmp(whole->at + whole->len - 2, "\\n", 2);
        buf_add_text(whole, ends_line || whole->at[whole->len - 1] == ' ' ? "" : " ");
        lead_len = whole->len;
        buf_add(whole, prompt);
    } else {
        record_add_paragraph(whole, prompt);
    }
    add_role(sorter, COLUMN_INPUT, is_instruction ? span_of("") : prompt, whole);
    return span_trim(span_after(buf_span(whole), lead_len)).len ? buf_span(whole) : span_of("");
}

/* Alpaca's pairs of a question and its answer, or messages. */
static bool add_history(const struct sorter *sorter, struct span history) {
    struct record *record = sorter->record;
    struct json_scan scan = json_scan_of(history);
    struct span text;
    record_scan_messages(record, &scan);
    record->has_messages = record->is_sharegpt = false;
    if (record->message_count && record->messages->whole.at[0] == '{') {
        for (struct file_message *message = record->messages;
             message < record->messages + record->message_count; message++) {
            if (memmem(message->whole.at, message->whole.len, "\"role\"", strlen("\"role\"")))
                continue;
            if (message->speaker == SPEAKER_OTHER || !message->text.at)
                return fail(
                    sorter->err,
                    "a history must be a list of pairs, or of messages with a role and a content");
            *message = record_message_of(message->speaker, message->text);
        }
        return true;
    }
    record->message_count = 0;
    scan = json_scan_of(history);
    for (json_scan_enter(&scan, '['); json_scan_element(&scan);) {
        bool is_pair = json_scan_enter(&scan, '[');
        for (int place = 0; is_pair && json_scan_element(&scan); place++)
            if (json_scan_string(&scan, &text))
                record_add_message(
                    record, record_message_of(place % 2 ? SPEAKER_MODEL : SPEAKER_USER, text));
    }
    return true;
}

/* The text of the system message that opens the messages, or nothing. */
static struct span own_system_prompt(const struct record *record) {
    bool has_one = record->message_count && record->messages->speaker == SPEAKER_SYSTEM &&
                   record->messages->text.at;
    return has_one ? record->messages->text : span_of("");
}

static bool add_prompt(const struct sorter *sorter, const struct member *best) {
    struct record *record = sorter->record;
    struct span prompt = whole_prompt(sorter, best);
    const struct member *history = record_find(record, COLUMN_HISTORY);
    if (history && history->value.at[0] == '[' && !add_history(sorter, history->value))
        return false;
    struct span system = own_system_prompt(record);
    add_role(sorter, COLUMN_SYSTEM, system.len ? system : prompt, &record->system);
    if (history && !record->message_count && !column_is_empty(history->value))
        ignore(sorter, history);
    if (!span_trim(prompt).len) {
        record->message_count = 0;
        return true;
    }
    bool has_history = record->message_count;
    record_add_message(record, record_message_of(SPEAKER_USER, prompt));
    sorter->record->prefix_len = has_history ? 0 : sorter->record->prefix_len;
    return true;
}

bool record_take_length(const struct member *member, int32_t *output_tokens, struct error *err) {
    if (member->column.role != COLUMN_LENGTH || span_is(member->value, "null"))
        return true;
    struct json_scan scan = json_scan_of(member->value);
    double length = 0;
    json_scan_number(&scan, &length);
    return dataset_take_length(length, output_tokens, err);
}

/* Refuses media, takes the output length, and reports the members that nothing will use. */
static bool sort_out_members(const struct sorter *sorter, const struct member *best,
                             int32_t *output_tokens) {
    const struct record *record = sorter->record;
    for (const struct member *member = record->members;
         member < record->members + record->member_count; member++) {
        enum column_role role = member->column.role;
        if (!record_take_length(member, output_tokens, sorter->err))
            return false;
        if (role == COLUMN_TAKEN || column_is_empty(member->value))
            continue;
        if (role == COLUMN_MEDIA || ((role == COLUMN_INPUT || role == COLUMN_CONTEXT) &&
                                     !record->has_messages && holds_media_part(member->value)))
            return columns_refuse_media(member->key, sorter->err);
        bool is_part = role == COLUMN_INPUT || role == COLUMN_PREFIX || role == COLUMN_CONTEXT ||
                       role == COLUMN_HISTORY || member == best;
        if (role != COLUMN_LENGTH && role != COLUMN_FIELD && role != COLUMN_SYSTEM &&
            (!is_part || record->has_messages))
            ignore(sorter, member);
    }
    return true;
}

bool record_has_prompt(const struct record *record) {
    const struct member *input = record_find(record, COLUMN_INPUT);
    return record->has_messages || best_prompt(record) || (input && input->value.at[0] == '"');
}

struct span record_take_turns(struct record *record) {
    const struct member *member = record_find(record, COLUMN_TURNS);
    if (!member || member->value.at[0] != '[' || record_has_prompt(record))
        return span_of("");
    record->members[member - record->members].column.role = COLUMN_TAKEN;
    struct json_scan scan = json_scan_of(member->value), first = scan;
    if (!json_scan_enter(&first, '[') || !json_scan_element(&first) ||
        !json_member_among(json_scan_raw(&first), "content value").len)
        return member->value;
    record_scan_messages(record, &scan);
    return span_of("");
}

bool record_resolve(struct record *record, json_t *ignored, int32_t *output_tokens,
                    struct error *err) {
    struct sorter sorter = {record, ignored, err};
    const struct member *best = best_prompt(record);
    record->has_messages &= record->message_count || !best;
    record->system.len = record->prefix_len = 0;
    if (!sort_out_members(&sorter, best, output_tokens))
        return false;
    if (!record->has_messages)
        return add_prompt(&sorter, best);
    add_role(&sorter, COLUMN_SYSTEM, own_system_prompt(record), &record->system);
    return true;
}
