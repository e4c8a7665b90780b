/* One record of a data set, sorted into its parts, and then made into a row. */
#pragma once

#include "base/json_scan.h"
#include "workload/columns.h"
#include "workload/dataset.h"

struct file_message {
    enum speaker speaker;
    struct span whole;           /* its JSON in the file; if NULL, it is made from `text` */
    struct span text, last_text; /* the first and the last string of its content */
    size_t text_bytes;
    bool has_parts;     /* other parts, such as images, besides one text */
    bool has_odd_part;  /* with a "value", as in LLaMA-Factory's newer files */
    bool has_own_files; /* beside its content */
    bool is_prefix;     /* the start of a reply that the server is to continue */
};

struct member {
    struct span key, value; /* the value is JSON */
    struct column column;
};

/* Its spans point into the file's text. Zeroed, it is ready, and it can be reused. */
struct record {
    struct member *members;
    size_t member_count, member_room;
    struct file_message *messages;
    size_t message_count, message_room;
    bool has_messages, is_sharegpt;
    struct column_cache columns;

    struct buf fields; /* each after a comma */
    struct buf system, prompt;
    size_t prefix_len; /* at the start of the prompt */
};

/* An object, or a string that is the prompt. */
void record_scan(struct record *record, struct json_scan *scan);
/* The same, but it adds to the members that the record has. */
void record_scan_more(struct record *record, struct json_scan *scan);
/* Replaces the record's messages with those of a list. */
void record_scan_messages(struct record *record, struct json_scan *scan);
/* Takes in a string, or a list of strings or of parts. */
void record_scan_content(struct json_scan *scan, struct file_message *message);
void record_add_message(struct record *record, struct file_message message);
void record_fini(struct record *record);

/* Adds the record to the data set, or says why it cannot be sent. */
bool record_keep(struct record *record, struct dataset_builder *builder, struct error *err);

/* The first member of a role that is not null, or NULL. */
const struct member *record_find(const struct record *record, enum column_role role);
/* The JSON of a member that the caller will use itself. Empty if it is absent or null. */
struct span record_take(struct record *record, const char *key);
/* The same for a list of turns, each of which is more of the record. */
struct span record_take_turns(struct record *record);
/* Sets the output length if the member gives one. */
bool record_take_length(const struct member *member, int32_t *output_tokens, struct error *err);
bool record_has_prompt(const struct record *record);
/* SGLang's one record has a list of turns for each conversation, in place of messages. */
static inline bool record_lists_conversations(const struct record *record) {
    return record->is_sharegpt && record->message_count &&
           span_starts(record->messages->whole, "[");
}

/* Leaves the prompt in `messages`, after any `system`. Names in `ignored` what nothing will use. */
bool record_resolve(struct record *record, json_t *ignored, int32_t *output_tokens,
                    struct error *err);

struct field_rules {
    const json_t *replaced_fields;
    json_t *ignored;
    json_t **models; /* gains those that rows name. If NULL, a row's model is not sent. */
    bool cuts_text;
    bool calls_are_tools; /* its calls go as tool_calls, so "functions" must go as "tools" */
};

/* Gathers the row's own request fields into `fields`, and says what they mean. */
bool record_gather_fields(struct record *record, const struct field_rules *rules,
                          struct row_details *details, struct error *err);
/* Notes what a field that is sent means for the request. `at` is the offset of its value. */
void record_note_field(json_t **models, const struct request_field *field, struct span value,
                       size_t at, struct row_details *details);

/* Whether a message's member of this name holds files, as in Ollama's messages. */
static inline bool record_key_names_files(struct span key) {
    return span_is_among(key, "images image audios videos video");
}

enum speaker record_speaker_named(struct span name);
struct file_message record_message_of(enum speaker speaker, struct span text);
void record_add_paragraph(struct buf *out, struct span text);
