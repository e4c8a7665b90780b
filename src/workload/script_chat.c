/* Chat logs. A record is a conversation: its messages, or the turns that its user takes. */
#include <stdlib.h>

#include "base/memory.h"
#include "workload/turn_graph.h"

struct chat {
    struct record record;
    struct record inner;      /* of a conversation within the record */
    struct dialogue dialogue; /* of the log at hand */
    struct turn_graph graph;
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
        return fail(err, "the record has no messages, conversations, turns or prompt; rename its "
                         "field, or keep one format to a file");
    dialogue_reset(dialogue);
    script_begin(&reader->builder);
    bool ok = dialogue_open_record(dialogue, reader, record, &step, err);
    for (size_t i = 0; ok && i < record->message_count && wants_steps(reader); i++)
        ok = add_log_message(reader, &record->messages[i], step, err);
    ok = ok && (!wants_steps(reader) || !dialogue_awaits_reply(dialogue, dialogue->count) ||
                dialogue_ask(dialogue, reader, dialogue->count, step, 0, err));
    script_end(&reader->builder);
    return ok;
}

static bool refuse_unsupported(struct record *record, struct error *err) {
    static const char *const keys[] = {"orchestrator", "rounds", "media_segments"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!column_is_empty(record_take(record, keys[i])))
            return fail(err,
                        "llmdyno cannot replay AIPerf's \"%s\"; write the same as turns with "
                        "messages, forks and spawns",
                        keys[i]);
    return true;
}

/* The record's own request fields go with every turn, and the rest of it with the first. */
static bool add_turns(struct script_reader *reader, struct record *record, struct span turns,
                      struct error *err) {
    struct turn_graph *graph = &((struct chat *)reader->state)->graph;
    uint32_t conversation = turn_graph_conversation(graph, record_take(record, "session_id"));
    struct span mode = json_unquoted(record_take(record, "context_mode"));
    bool are_whole = span_is(mode, "message_array_with_responses");
    if (mode.len && !are_whole && !span_is(mode, "deltas_without_responses"))
        return fail(
            err,
            "\"context_mode\" must be deltas_without_responses or message_array_with_responses");
    size_t own_count = record->member_count;
    int32_t requests = 0, most = reader->settings->most_turns;
    struct json_scan scan = json_scan_of(turns);
    json_scan_enter(&scan, '[');
    for (int number = 1; (!most || requests < most) && json_scan_element(&scan); number++) {
        struct turn turn = {.is_whole = are_whole};
        if (number == 1 || are_whole)
            dialogue_forget_calls(&graph->dialogue);
        record->member_count = own_count;
        record_scan_more(record, &scan);
        if (!refuse_unsupported(record, err) || !turn_graph_take(graph, reader, record, &turn, err))
            return fail_within(err, "turn %d", number);
        if (!record_has_prompt(record))
            return fail(err, "turn %d must be a string, or have a text or messages", number);
        turn_graph_add(graph, conversation, turn);
        requests += turn.awaits_reply;
        for (size_t i = 0; i < own_count; i++) {
            enum column_role *role = &record->members[i].column.role;
            *role = *role == COLUMN_FIELD || *role == COLUMN_LENGTH ? *role : COLUMN_TAKEN;
        }
    }
    return true;
}

static bool add_conversation(struct script_reader *reader, struct record *record, struct span turns,
                             struct error *err) {
    bool ok = refuse_unsupported(record, err) &&
              (turns.len ? add_turns(reader, record, turns, err) : add_log(reader, record, err));
    reader->builder.scripts->is_cut = script_text_is_full(reader);
    return ok;
}

static void scan_chat(struct script_reader *reader, struct json_scan *scan) {
    record_scan(&((struct chat *)reader->state)->record, scan);
}

static bool keep_chat(struct script_reader *reader, struct error *err) {
    struct chat *chat = reader->state;
    struct record *record = &chat->record;
    if (!record_lists_conversations(record))
        return add_conversation(reader, record, record_take_turns(record), err);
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

static bool add_graph(struct script_reader *reader, struct error *err) {
    return turn_graph_build(&((struct chat *)reader->state)->graph, reader, err);
}

static void chat_fini(void *state) {
    struct chat *chat = state;
    record_fini(&chat->record);
    record_fini(&chat->inner);
    free(chat->dialogue.items);
    turn_graph_fini(&chat->graph);
}

const struct script_format chat_format = {.kind = "chat",
                                          .state_bytes = sizeof(struct chat),
                                          .scan = scan_chat,
                                          .keep = keep_chat,
                                          .finish = add_graph,
                                          .fini = chat_fini};
