/* Real prompts, held as the JSON that will be sent. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

enum prompt_form {
    FORM_TEXT,     /* the inside of a string */
    FORM_MESSAGES, /* the members that stand for a prompt: messages, and any tools */
    FORM_BODY,     /* every member of a request but those about streaming */
};

enum { NO_SALT_PLACE = UINT32_MAX };

/* One request's worth. */
struct dataset_turn {
    size_t at;
    uint32_t len, salt_at; /* where its first text begins */
    uint32_t text_bytes, reply_bytes;
    int32_t output_tokens; /* 0 if the file does not say */
};

struct dataset_row {
    uint32_t first_turn;
    uint16_t turn_count;
    uint8_t form;
};

struct dataset_settings {
    size_t most_bytes;
    int turns;
    bool wants_text; /* to cut, to join or to carry on from */
    const json_t
        *replaced_fields; /* by name, those of a batch file's bodies that we set ourselves */
};

struct dataset {
    const char *kind; /* "jsonl", "sharegpt", "batch", "csv" or "lines" */
    const char *api;  /* that its rows are written for, or NULL */
    struct buf text;
    struct dataset_turn *turns;
    struct dataset_row *rows;
    size_t turn_count, row_count;
    int64_t empty_rows, long_rows; /* that were left out */
    bool is_cut;                   /* at the limit of memory */
    uint64_t digest;
};

/* It is recognised by its content. Call dataset_fini whatever it returns. */
bool dataset_read(struct dataset *dataset, const char *path,
                  const struct dataset_settings *settings, struct error *err);
void dataset_shuffle(struct dataset *dataset, uint64_t seed);
void dataset_fini(struct dataset *dataset);

static inline struct span dataset_text(const struct dataset *dataset,
                                       const struct dataset_turn *turn) {
    return (struct span){dataset->text.at + turn->at, turn->len};
}

/* For the readers. */

struct dataset_builder {
    struct dataset *dataset;
    const struct dataset_settings *settings;
    size_t turn_start, row_first_turn;
};

/* Ends a turn whose JSON has been appended to the text. */
bool dataset_end_turn(struct dataset_builder *builder, struct dataset_turn turn, struct error *err);
/* A row without turns is counted as empty. */
void dataset_end_row(struct dataset_builder *builder, enum prompt_form form);
/* The rank of a field or column that holds a prompt, the best 0; -1 if it is none. */
int dataset_prompt_rank(struct span name);
bool dataset_names_length(struct span name);
bool dataset_take_length(double value, int32_t *tokens, struct error *err);
bool dataset_read_json(struct dataset_builder *builder, const char *path, struct error *err);
bool dataset_read_text(struct dataset_builder *builder, const char *path, struct span start,
                       struct error *err);
