#include "workload/dialogue.h"

#include "base/memory.h"

void dialogue_reset(struct dialogue *dialogue) {
    *dialogue = (struct dialogue){.items = dialogue->items};
}

void dialogue_forget_calls(struct dialogue *dialogue) {
    dialogue->next_call = dialogue->end_call = dialogue->invented_ids = 0;
}

static bool add_text(struct dialogue *dialogue, struct script_reader *reader, enum speaker speaker,
                     struct span text, struct error *err) {
    if (!span_trim(text).len)
        return true;
    struct said *said = &APPEND(dialogue->items, dialogue->count);
    *said = (struct said){speaker, .step = NO_STEP};
    return script_keep_message(&reader->builder, &(struct recorded_message){.text = text},
                               &said->message, err);
}

bool dialogue_open_record(struct dialogue *dialogue, struct script_reader *reader,
                          struct record *record, struct step *step, struct error *err) {
    json_t *ignored = reader->builder.scripts->ignored;
    struct field_rules rules = {reader->settings->replaced_fields, .ignored = ignored,
                                .calls_are_tools = true};
    struct row_details details = {0};
    if (!record_resolve(record, ignored, &step->output_tokens, err) ||
        !record_gather_fields(record, &rules, &details, err) ||
        !script_keep_json(&reader->builder, buf_span(&record->fields), &step->fields, err))
        return false;
    step->traits = details.traits;
    struct buf tools = {0};
    if (details.tools_len)
        json_add_compact(&tools,
                         (struct span){record->fields.at + details.tools_at, details.tools_len});
    step->tools_bytes = (uint32_t)tools.len;
    buf_fini(&tools);
    return add_text(dialogue, reader, SPEAKER_SYSTEM, buf_span(&record->system), err);
}

bool dialogue_add_message(struct dialogue *dialogue, struct script_reader *reader,
                          const struct file_message *message, struct error *err) {
    return message->whole.at
               ? dialogue_add_json(dialogue, reader, message->whole, SPEAKER_OTHER, err)
               : add_text(dialogue, reader, message->speaker, message->text, err);
}

bool dialogue_add_record(struct dialogue *dialogue, struct script_reader *reader,
                         struct record *record, struct step *step, struct error *err) {
    bool ok = dialogue_open_record(dialogue, reader, record, step, err);
    for (size_t i = 0; ok && i < record->message_count; i++)
        ok = dialogue_add_message(dialogue, reader, &record->messages[i], err);
    return ok;
}

void dialogue_add_reply(struct dialogue *dialogue, const struct script_reader *reader) {
    APPEND(dialogue->items, dialogue->count) =
        (struct said){SPEAKER_MODEL, .step = reader->builder.script.step_count - 1};
}

bool dialogue_awaits_reply(const struct dialogue *dialogue, size_t count) {
    while (count && dialogue->items[count - 1].speaker == SPEAKER_SYSTEM)
        count--;
    return count && dialogue->items[count - 1].speaker != SPEAKER_MODEL;
}

uint32_t said_add(struct said said, struct script_builder *builder, uint32_t path) {
    return said.step == NO_STEP ? script_add_message(builder, path, said.speaker, said.message)
                                : script_add_reply(builder, path, said.step, said.message);
}

uint32_t said_bytes(struct said said, const struct scripts *scripts) {
    if (!said.message)
        return 0;
    const struct stored_message *message = &scripts->messages[said.message - 1];
    uint32_t bytes = message->text.len;
    for (uint32_t i = message->first_call; i < message->first_call + message->call_count; i++)
        bytes += scripts->calls[i].name.len + scripts->calls[i].arguments.len;
    return bytes;
}

bool dialogue_ask(struct dialogue *dialogue, struct script_reader *reader, size_t count,
                  struct step step, int64_t pause_ns, struct error *err) {
    struct script_builder *builder = &reader->builder;
    for (; dialogue->asked_count < count; dialogue->asked_count++)
        dialogue->path = said_add(dialogue->items[dialogue->asked_count], builder, dialogue->path);
    step.passage = dialogue->path;
    if (count < dialogue->count && dialogue->items[count].speaker == SPEAKER_MODEL)
        step.reply_bytes = said_bytes(dialogue->items[count], builder->scripts);
    script_add_pause(builder, pause_ns);
    return script_add_step(builder, step, err);
}
