/* Recorded messages, from the form of any API or data set into the one form of a script. */
#pragma once

#include "workload/record.h"
#include "workload/script_reader.h"

struct said {
    enum speaker speaker;
    uint32_t message; /* from script_keep_message, or 0 */
    uint32_t step;    /* whose live reply takes its place, or NO_STEP */
};

/* Zeroed, it is empty. */
struct dialogue {
    struct said *items;
    size_t count;
    size_t asked_count;           /* of the items, how many are in `path` */
    uint32_t path;                /* the latest step's prompt */
    uint32_t next_call, end_call; /* the model's calls that no result has answered */
    uint32_t invented_ids;
};

/* Empties it, and keeps its memory. */
void dialogue_reset(struct dialogue *dialogue);
/* For a dialogue that holds many prompts: the next message begins another. */
void dialogue_forget_calls(struct dialogue *dialogue);
/* Adds one message, and any tool results that it holds. `speaker` is for one that names none. */
bool dialogue_add_json(struct dialogue *dialogue, struct script_reader *reader, struct span json,
                       enum speaker speaker, struct error *err);
/* Puts a record's output length and request fields in `step`, and adds its system prompt. */
bool dialogue_open_record(struct dialogue *dialogue, struct script_reader *reader,
                          struct record *record, struct step *step, struct error *err);
bool dialogue_add_message(struct dialogue *dialogue, struct script_reader *reader,
                          const struct file_message *message, struct error *err);
/* Opens the record, and adds all its messages. */
bool dialogue_add_record(struct dialogue *dialogue, struct script_reader *reader,
                         struct record *record, struct step *step, struct error *err);
/* Adds the live reply to the latest step. */
void dialogue_add_reply(struct dialogue *dialogue, const struct script_reader *reader);

/* Whether the model is to speak after the first `count` items. */
bool dialogue_awaits_reply(const struct dialogue *dialogue, size_t count);
/* Adds a step whose prompt is the first `count` items, `pause_ns` after the step before it. Any
 * next item of the model's is its recorded reply. */
bool dialogue_ask(struct dialogue *dialogue, struct script_reader *reader, size_t count,
                  struct step step, int64_t pause_ns, struct error *err);
/* Returns the path with the item added. */
uint32_t said_add(struct said said, struct script_builder *builder, uint32_t path);
/* The bytes of its text and calls. */
uint32_t said_bytes(struct said said, const struct scripts *scripts);
