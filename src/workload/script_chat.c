/* Chat logs. A record is a conversation: its messages, or the turns that its user takes. */
#include <stdlib.h>

#include "base/memory.h"
#include "workload/dialogue.h"

struct chat {
    struct record record;
    struct record inner; /* of a conversation within the record */
    struct dialogue dialogue;
};

static bool wants_steps(const struct script_reader *reader) {
    int32_t most = reader->settings->most_turns;
    return !most || reader->builder.script.step_count < (uint32_t)most;
}

/* The model speaks at each of its recorded messages, and the live reply takes that one's place. */
static bool add_log_message(struct script_reader *reader, const struct file_message *message,
                            struct step step, struct error *err) {
    struct chat *chat = reader->state;
    struct dialogue *dialogue = &chat->dialogue;
    size_t count = dialogue->count;
    /* ShareGPT cuts long conversations anywhere, and some templates refuse such an opening. */
    if (chat->record.is_sharegpt && message->speaker == SPEAKER_MODEL &&
        !reader->builder.script.step_count && !dialogue_awaits_reply(dialogue, count)) {
        script_ignore(reader, span_of("replies before the first question"));
        return true;
    }
    /* With --turns, each of the user's messages is one, even where no reply was recorded. */
    if (reader->settings->most_turns && message->speaker == SPEAKER_USER && count &&
        dialogue->items[count - 1].speaker == SPEAKER_USER) {
        if (!dialogue_ask(dialogue, reader, count++, step, 0, err))
            return false;
        dialogue_add_reply(dialogue, reader);
    }
    if (!dialogue_add_message(dialogue, reader, message, err))
        return false;
    for (; count < dialogue->count && wants_steps(reader); count++) {
        if (dialogue->items[count].speaker != SPEAKER_MODEL ||
            !dialogue_awaits_reply(dialogue, count))
            continue;
        if (!dialogue_ask(dialogue, reader, count, step, 0, err))
            return false;
        dialogue->items[count].step = reader->builder.script.step_count - 1;
    }
    return true;
}

static bool add_log(struct script_reader *reader, struct record *record, struct error *err) {
    struct dialogue *dialogue = &((struct chat *)reader->state)->dialogue;
    struct step step = {0};
    if (!record_has_prompt(record))
        return fail(err,
                    "the record has no messages, conversations, turns or prompt, and is no "
                    "WEKA, Mooncake, Bailian, MLPerf or OpenTelemetry record; rename its field");
    bool ok = dialogue_open_record(dialogue, reader, record, &step, err);
    for (size_t i = 0; ok && i < record->message_count && wants_steps(reader); i++)
        ok = add_log_message(reader, &record->messages[i], step, err);
    return ok && (!wants_steps(reader) || !dialogue_awaits_reply(dialogue, dialogue->count) ||
                  dialogue_ask(dialogue, reader, dialogue->count, step, 0, err));
}

static bool refuse_branches(struct record *record, struct error *err) {
    static const char *const keys[] = {"forks", "spawns", "pre_session_spawns", "rounds",
                                       "context_mode"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!column_is_empty(record_take(record, keys[i])))
            return fail(err,
                        "llmdyno cannot replay AIPerf's \"%s\"; remove it to replay each "
                        "conversation alone, or give sub-agents as a WEKA trace",
                        keys[i]);
    return true;
}

static bool add_turn(struct script_reader *reader, struct record *record, struct turn_time *before,
                     struct error *err) {
    struct dialogue *dialogue = &((struct chat *)reader->state)->dialogue;
    size_t count = dialogue->count;
    struct turn_time time;
    struct step step = {0};
    int64_t pause_ns;
    if (!refuse_branches(record, err) || !turn_time_take(&time, record, err) ||
        !turn_time_pause(&time, before, &pause_ns, err) ||
        !dialogue_add_record(dialogue, reader, record, &step, err))
        return false;
    if (!record_has_prompt(record))
        return fail(err, "a turn must be a string, or have a text or messages");
    *before = time;
    if (count == dialogue->count || !dialogue_awaits_reply(dialogue, dialogue->count))
        return true;
    bool ok = dialogue_ask(dialogue, reader, dialogue->count, step, pause_ns, err);
    dialogue_add_reply(dialogue, reader);
    return ok;
}

/* The record's own request fields go with every turn, and the rest of it with the first. */
static bool add_turns(struct script_reader *reader, struct record *record, struct span turns,
                      struct error *err) {
    size_t own_count = record->member_count;
    struct turn_time before = {-1, -1};
    struct json_scan scan = json_scan_of(turns);
    record_take(record, "session_id");
    if (!refuse_branches(record, err))
        return false;
    json_scan_enter(&scan, '[');
    for (int number = 1; wants_steps(reader) && json_scan_element(&scan); number++) {
        record->member_count = own_count;
        record_scan_more(record, &scan);
        if (!add_turn(reader, record, &before, err))
            return fail_within(err, "turn %d", number);
        for (size_t i = 0; i < own_count; i++) {
            enum column_role *role = &record->members[i].column.role;
            *role = *role == COLUMN_FIELD || *role == COLUMN_LENGTH ? *role : COLUMN_TAKEN;
        }
    }
    return true;
}

static bool add_conversation(struct script_reader *reader, struct record *record, struct span turns,
                             struct error *err) {
    dialogue_reset(&((struct chat *)reader->state)->dialogue);
    script_begin(&reader->builder);
    bool ok = turns.len ? add_turns(reader, record, turns, err) : add_log(reader, record, err);
    script_end(&reader->builder);
    reader->builder.scripts->is_cut = script_text_is_full(reader);
    return ok;
}

static void scan_chat(struct script_reader *reader, struct json_scan *scan) {
    record_scan(&((struct chat *)reader->state)->record, scan);
}

static bool keep_chat(struct script_reader *reader, struct error *err) {
    struct chat *chat = reader->state;
    struct record *record = &chat->record;
    if (!record->message_count || !span_starts(record->messages->whole, "["))
        return add_conversation(reader, record, record_take_turns(record), err);
    /* SGLang's one record has a list of turns for each conversation. */
    for (size_t i = 0; i < record->member_count; i++)
        script_ignore(reader, record->members[i].key);
    for (size_t i = 0; i < record->message_count && !reader->builder.scripts->is_cut; i++) {
        chat->inner.member_count = 0;
        if (!span_starts(record->messages[i].whole, "["))
            return fail(err, "conversation %zu must be a list of turns, as the first is", i + 1);
        if (!add_conversation(reader, &chat->inner, record->messages[i].whole, err))
            return fail_within(err, "conversation %zu", i + 1);
    }
    return true;
}

static void chat_fini(void *state) {
    struct chat *chat = state;
    record_fini(&chat->record);
    record_fini(&chat->inner);
    free(chat->dialogue.items);
}

const struct script_format chat_format = {.kind = "chat",
                                          .state_bytes = sizeof(struct chat),
                                          .scan = scan_chat,
                                          .keep = keep_chat,
                                          .fini = chat_fini};
