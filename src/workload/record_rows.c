/* Makes a row of a record: prompts, messages, ShareGPT and OpenAI batch requests. */
#include "base/json.h"
#include "workload/record.h"

/* The tokens that a chat template adds to a message, as bytes of text. */
enum { TEMPLATE_BYTES_PER_MESSAGE = 40 };

/* A row that is being built. */
struct draft {
    struct record *record;
    struct dataset_builder *builder;
    struct buf *out;
    struct dataset_turn turn;
    struct turn_details details;
    size_t prefix_len; /* at the start of the record's prompt */
    struct error *err;
};

static bool wants_text(const struct draft *draft) {
    return draft->builder->settings->cuts_text || draft->builder->settings->turns > 1;
}

static uint32_t place(const struct draft *draft) {
    return (uint32_t)(draft->out->len - draft->builder->turn_start);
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

static bool end_turn(const struct draft *draft, struct dataset_turn turn,
                     struct turn_details details) {
    details.tools_at += details.tools_len ? place(draft) : 0;
    buf_add(draft->out, buf_span(&draft->record->fields));
    return dataset_end_turn(draft->builder, turn, details, draft->err) &&
           (!(details.traits & HAS_TOOLS) ||
            set_api(draft, draft->builder->settings->apis.of_messages));
}

static uint32_t reply_bytes_after(const struct record *record, size_t index) {
    bool has_reply =
        index + 1 < record->message_count && record->messages[index + 1].speaker == SPEAKER_MODEL;
    return has_reply ? (uint32_t)record->messages[index + 1].text_bytes : 0;
}

static void add_paragraph(struct buf *out, struct span text) {
    buf_add_text(out, out->len && text.len ? PARAGRAPH_BREAK : "");
    buf_add(out, text);
}

static bool add_text_turn(const struct draft *draft, struct span system, struct span text,
                          uint32_t reply_bytes) {
    struct dataset_turn turn = draft->turn;
    struct turn_details details = draft->details;
    buf_add(draft->out, system);
    buf_add_text(draft->out, system.len ? PARAGRAPH_BREAK : "");
    if (!draft->builder->settings->cuts_text) {
        details.system_len = (uint32_t)system.len;
        details.preamble_end = place(draft) + (uint32_t)draft->prefix_len;
    }
    buf_add(draft->out, text);
    turn.text_bytes = place(draft);
    turn.reply_bytes = reply_bytes;
    return end_turn(draft, turn, details);
}

/* One turn for each of the user's messages. The system prompt opens the first. */
static bool add_user_turns(const struct draft *draft) {
    struct record *record = draft->record;
    int left = draft->builder->settings->turns;
    for (size_t i = 0; left && i < record->message_count; i++) {
        const struct file_message *message = &record->messages[i];
        if (message->has_parts || (draft->details.traits & HAS_TOOLS && wants_text(draft)))
            return fail(draft->err,
                        "tools, images and several parts cannot be cut or carried forward; leave "
                        "out --input-tokens and --turns, or use rows of plain text");
        if (message->speaker == SPEAKER_SYSTEM && left == draft->builder->settings->turns)
            add_paragraph(&record->system, message->text);
        if (message->speaker != SPEAKER_USER || !span_trim(message->text).len)
            continue;
        if (!add_text_turn(draft, buf_span(&record->system), message->text,
                           reply_bytes_after(record, i)))
            return false;
        record->system.len = 0;
        left--;
    }
    dataset_end_row(draft->builder, FORM_TEXT);
    return true;
}

/* `message` lies within `raw`, which is about to be appended. */
static void note_texts(struct draft *draft, struct span raw, const struct file_message *message) {
    draft->turn.text_bytes += (uint32_t)message->text_bytes;
    if (!message->text.at)
        return;
    uint32_t begin = place(draft) + (uint32_t)(message->text.at - raw.at);
    uint32_t end =
        place(draft) + (uint32_t)(message->last_text.at + message->last_text.len - raw.at);
    bool opens = draft->turn.salt_at == NO_SALT_PLACE;
    if (message->speaker == SPEAKER_SYSTEM &&
        (opens || draft->details.preamble_end == draft->details.prompt_end))
        draft->details.preamble_end = end;
    draft->turn.salt_at = opens ? begin : draft->turn.salt_at;
    draft->details.prompt_end = end;
}

static bool add_message(struct draft *draft, const struct file_message *message) {
    struct span whole = message->whole;
    if (whole.at && whole.at[0] != '{')
        return fail(draft->err, "each message must be an object with a role and a content");
    buf_add_text(draft->out, place(draft) ? "," : "\"messages\":[");
    if (!whole.at)
        buf_printf(draft->out, "{\"role\":\"%s\",\"content\":\"", speaker_role(message->speaker));
    note_texts(draft, whole.at ? whole : message->text, message);
    buf_add(draft->out, whole.at ? whole : message->text);
    buf_add_text(draft->out, whole.at ? "" : "\"}");
    draft->turn.text_bytes += TEMPLATE_BYTES_PER_MESSAGE;
    return true;
}

static struct file_message message_of(enum speaker speaker, struct span text) {
    return (struct file_message){
        .speaker = speaker, .text = text, .last_text = text, .text_bytes = text.len};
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
    draft->turn.salt_at = NO_SALT_PLACE;
    struct file_message system = message_of(SPEAKER_SYSTEM, buf_span(&record->system));
    bool ok = !count || !system.text.len || add_message(draft, &system);
    for (size_t i = 0; ok && i < count; i++)
        ok = add_message(draft, &record->messages[i]);
    if (ok && count) {
        buf_add_text(draft->out, "]");
        draft->turn.reply_bytes = reply_bytes_after(record, count - 1);
        ok = end_turn(draft, draft->turn, draft->details);
    }
    dataset_end_row(draft->builder, FORM_MESSAGES);
    return ok && set_api(draft, draft->builder->settings->apis.of_messages);
}

/* Notes what a member of a body holds, just before it is appended. */
static void note_body_member(struct draft *draft, struct span key, struct span value) {
    struct record *record = draft->record;
    struct json_scan scan = json_scan_of(value);
    struct column column = column_named(key);
    struct file_message content = {0};
    double length;
    if (column.role == COLUMN_LENGTH && json_scan_number(&scan, &length)) {
        dataset_take_length(length, &draft->turn.output_tokens, &(struct error){0});
    } else if (span_is(key, "prompt") || span_is(key, "input")) {
        record_scan_content(&scan, &content);
        /* Each prompt of a list is answered as a choice. */
        draft->details.traits |= content.has_parts && content.text.at ? ASKS_FOR_SEVERAL : 0;
        content = message_of(SPEAKER_OTHER, content.text);
        note_texts(draft, value, &content);
    } else if (span_is(key, "messages")) {
        record_scan_messages(record, &scan);
        for (size_t i = 0; i < record->message_count; i++)
            note_texts(draft, value, &record->messages[i]);
        draft->turn.text_bytes += (uint32_t)record->message_count * TEMPLATE_BYTES_PER_MESSAGE;
    } else if (!span_is(value, "null")) {
        record_note_field(draft->builder->dataset, column.field, value, place(draft),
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
    if (wants_text(draft))
        return fail(draft->err, "a batch file's bodies go as they are; leave out --input-tokens, "
                                "--lengths, --turns and --inputs");
    draft->turn.salt_at = NO_SALT_PLACE;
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
    bool ok =
        !place(draft) || dataset_end_turn(draft->builder, draft->turn, draft->details, draft->err);
    dataset_end_row(draft->builder, FORM_BODY);
    return ok && set_api(draft, api);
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
            if (span_is(text, "role") || span_is(value, "\"text\"") ||
                span_is(value, "\"input_text\""))
                json_scan_skip(scan);
            else
                add_strings(out, scan);
        }
    } else if (first != '"') {
        text = json_scan_raw(scan);
        add_paragraph(out, strchr("nN", first) ? span_of("") : text);
    } else if (json_scan_string(scan, &text) && span_trim(text).len) {
        add_paragraph(out, text);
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

static void ignore(const struct draft *draft, const struct member *member) {
    columns_note_ignored(draft->builder->dataset->ignored, member->key);
}

/* Appends the members of a role, but none that `prompt` already holds: some files give a prompt
 * both whole and in parts. */
static void add_role(const struct draft *draft, enum column_role role, struct span prompt,
                     struct buf *out) {
    const struct record *record = draft->record;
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
            ignore(draft, member);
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
static struct span whole_prompt(struct draft *draft, const struct member *best) {
    struct buf *whole = &draft->record->prompt;
    struct span prompt = inside_of(best);
    bool is_instruction = best && span_is_like(best->key, "instruction");
    if (draft->record->member_count == 1 && best)
        return prompt;
    whole->len = 0;
    add_role(draft, COLUMN_PREFIX, prompt, whole);
    draft->prefix_len = whole->len;
    add_role(draft, COLUMN_CONTEXT, prompt, whole);
    size_t lead_len = whole->len;
    if (whole->len && whole->len == draft->prefix_len) {
        bool ends_line = whole->len > 1 && !memcmp(whole->at + whole->len - 2, "\\n", 2);
        buf_add_text(whole, ends_line || whole->at[whole->len - 1] == ' ' ? "" : " ");
        lead_len = whole->len;
        buf_add(whole, prompt);
    } else {
        add_paragraph(whole, prompt);
    }
    add_role(draft, COLUMN_INPUT, is_instruction ? span_of("") : prompt, whole);
    return span_trim(span_after(buf_span(whole), lead_len)).len ? buf_span(whole) : span_of("");
}

/* Alpaca's pairs of a question and its answer, or messages. */
static bool add_history(const struct draft *draft, struct span history) {
    struct record *record = draft->record;
    struct json_scan scan = json_scan_of(history);
    struct span text;
    record_scan_messages(record, &scan);
    if (record->message_count && record->messages->whole.at[0] == '{') {
        for (struct file_message *message = record->messages;
             message < record->messages + record->message_count; message++) {
            if (memmem(message->whole.at, message->whole.len, "\"role\"", strlen("\"role\"")))
                continue;
            if (message->speaker == SPEAKER_OTHER || !message->text.at)
                return fail(
                    draft->err,
                    "a history must be a list of pairs, or of messages with a role and a content");
            *message = message_of(message->speaker, message->text);
        }
        return true;
    }
    record->message_count = 0;
    scan = json_scan_of(history);
    for (json_scan_enter(&scan, '['); json_scan_element(&scan);) {
        bool is_pair = json_scan_enter(&scan, '[');
        for (int place = 0; is_pair && json_scan_element(&scan); place++)
            if (json_scan_string(&scan, &text))
                record_add_message(record,
                                   message_of(place % 2 ? SPEAKER_MODEL : SPEAKER_USER, text));
    }
    return true;
}

/* The text of the system message that opens the messages, or nothing. */
static struct span own_system_prompt(const struct record *record) {
    bool has_one = record->message_count && record->messages->speaker == SPEAKER_SYSTEM &&
                   record->messages->text.at;
    return has_one ? record->messages->text : span_of("");
}

static bool add_prompt(struct draft *draft, const struct member *best) {
    struct record *record = draft->record;
    struct span prompt = whole_prompt(draft, best);
    const struct member *history = record_find(record, COLUMN_HISTORY);
    if (history && history->value.at[0] == '[' && !add_history(draft, history->value))
        return false;
    struct span system = own_system_prompt(record);
    add_role(draft, COLUMN_SYSTEM, system.len ? system : prompt, &record->system);
    if (history && !record->message_count && !column_is_empty(history->value))
        ignore(draft, history);
    if (!span_trim(prompt).len) {
        dataset_end_row(draft->builder, FORM_TEXT);
        return true;
    }
    bool has_history = record->message_count;
    record_add_message(record, message_of(SPEAKER_USER, prompt));
    draft->prefix_len = has_history ? 0 : draft->prefix_len;
    return has_history && !wants_text(draft) ? add_messages(draft) : add_user_turns(draft);
}

/* Refuses media, takes the output length, and reports the members that nothing will use. */
static bool sort_out_members(struct draft *draft, const struct member *best) {
    const struct record *record = draft->record;
    for (const struct member *member = record->members;
         member < record->members + record->member_count; member++) {
        enum column_role role = member->column.role;
        struct json_scan scan = json_scan_of(member->value);
        double length = 0;
        if (role == COLUMN_LENGTH && !span_is(member->value, "null")) {
            json_scan_number(&scan, &length);
            if (!dataset_take_length(length, &draft->turn.output_tokens, draft->err))
                return false;
        }
        if (column_is_empty(member->value))
            continue;
        if (role == COLUMN_MEDIA || ((role == COLUMN_INPUT || role == COLUMN_CONTEXT) &&
                                     !record->has_messages && holds_media_part(member->value)))
            return columns_refuse_media(member->key, draft->err);
        bool is_part = role == COLUMN_INPUT || role == COLUMN_PREFIX || role == COLUMN_CONTEXT ||
                       role == COLUMN_HISTORY || member == best;
        if (role != COLUMN_LENGTH && role != COLUMN_FIELD && role != COLUMN_SYSTEM &&
            (!is_part || record->has_messages))
            ignore(draft, member);
    }
    return true;
}

static bool refuse_promptless(const struct record *record, struct error *err) {
    for (size_t i = 0; i < record->member_count; i++)
        if (span_is(record->members[i].key, "input_length"))
            return fail(err, "this is a trace, with lengths and no prompts; give it as --trace");
    return fail(err, "the record has no prompt, question or text as a string, and no messages, "
                     "conversations or body; rename its field");
}

bool record_keep(struct record *record, struct dataset_builder *builder, struct error *err) {
    struct dataset *dataset = builder->dataset;
    struct draft draft = {.record = record, .builder = builder, .out = &dataset->text, .err = err};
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

    const struct member *best = best_prompt(record), *input = record_find(record, COLUMN_INPUT);
    record->has_messages &= record->message_count || !best;
    if (!best && !record->has_messages && !(input && input->value.at[0] == '"'))
        return refuse_promptless(record, err);
    if (!sort_out_members(&draft, best) ||
        !record_gather_fields(record, builder, &draft.details, err))
        return false;
    record->system.len = 0;
    if (!record->has_messages)
        return add_prompt(&draft, best);
    add_role(&draft, COLUMN_SYSTEM, own_system_prompt(record), &record->system);
    return record->is_sharegpt || wants_text(&draft) ? add_user_turns(&draft)
                                                     : add_messages(&draft);
}
