/* Real prompts, held as the JSON that will be sent. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"
#include "workload/media_file.h"

enum prompt_form {
    FORM_TEXT,     /* the inside of a string */
    FORM_MESSAGES, /* the members that stand for a prompt: messages, and any tools */
    FORM_BODY,     /* every member of a request but those about streaming */
};

enum { NO_SALT_PLACE = UINT32_MAX };

/* What a row may have besides one text. Offsets count from the row's start. */
struct row_details {
    uint32_t fields_len; /* of its own members, which follow its prompt, each after a comma */
    uint32_t system_len; /* of the system prompt that opens the text, before PARAGRAPH_BREAK */
    uint32_t preamble_end, prompt_end; /* of any system prompt or prefix; of the last text */
    uint32_t tools_at, tools_len;
    uint32_t first_attachment, attachment_count;
    uint32_t media_files; /* those, and any that its messages hold themselves */
    uint32_t untimed_audio_files;
    uint32_t model;  /* 1 + its index in the data set's models, or 0 */
    unsigned traits; /* of enum request_trait */
};

/* A file that belongs in a row, before the byte at `text_at`. */
struct attachment {
    uint32_t file, text_at;
};

/* One request's worth. */
struct dataset_row {
    size_t at;
    uint32_t len, salt_at; /* salt_at is where its first text begins */
    uint32_t text_bytes, reply_bytes;
    int32_t output_tokens; /* 0 if the file does not say */
    uint32_t details;      /* 1 + an index into the details, or 0 */
    uint32_t number;       /* among the records of the file, from 1 */
    uint8_t form;          /* enum prompt_form */
};

/* Some rows can be sent through one API only. The workload knows no dialect, so api/ names it. */
struct row_apis {
    const char *of_messages; /* for rows of verbatim messages, or with tools */
    /* For a batch file's row. NULL, with `err` set, if no API takes the row. */
    const char *(*of_url)(const char *url, struct error *err);
};

struct dataset_settings {
    size_t most_bytes;
    bool cuts_text;                /* rows are cut or joined, so a request is no longer a row */
    bool sends_only_audio;         /* a row is one file, which is not put in base64 */
    const json_t *replaced_fields; /* its keys are the fields that the run sets itself */
    struct row_apis apis;
};

struct dataset {
    const char *kind; /* "jsonl", "sharegpt", "batch", "csv" or "lines" */
    const char *api;  /* the only API that can take its rows, or NULL */
    struct buf text;
    struct dataset_row *rows;
    struct row_details *details;
    size_t row_count, details_count;
    struct media_store media;
    struct attachment *attachments;
    size_t attachment_count;
    bool has_media;
    json_t *ignored; /* a list of the fields that are not used */
    json_t *models;  /* a list of the models that its rows name, or NULL */
    unsigned traits; /* that any row has: enum request_trait */
    bool has_fields, has_system_prompts, has_rows_without_model;
    int64_t empty_rows, long_rows; /* that were left out */
    bool is_cut;                   /* reading stopped at --dataset-mib */
    uint64_t digest;
};

/* The format is recognised by its content. Call dataset_fini whatever it returns. */
bool dataset_read(struct dataset *dataset, const char *path,
                  const struct dataset_settings *settings, struct error *err);
void dataset_shuffle(struct dataset *dataset, uint64_t seed);
void dataset_fini(struct dataset *dataset);

static inline struct span dataset_text(const struct dataset *dataset,
                                       const struct dataset_row *row) {
    return (struct span){dataset->text.at + row->at, row->len};
}

struct row_details dataset_details(const struct dataset *dataset, const struct dataset_row *row);
/* The length of those of a row's audio files that give one. */
int64_t dataset_audio_ns(const struct dataset *dataset, const struct row_details *details);

/* For the readers. */
struct dataset_builder {
    struct dataset *dataset;
    const struct dataset_settings *settings;
    const char *path;
    size_t row_start, row_first_attachment;
};

/* Ends a row whose JSON, and then its fields, have been appended to the text. */
bool dataset_end_row(struct dataset_builder *builder, struct dataset_row row,
                     struct row_details details, struct error *err);
/* Finds now what a server would refuse in the middle of a run. */
bool dataset_check_text(struct span text, bool is_string, struct error *err);
bool dataset_take_length(double value, int32_t *tokens, struct error *err);

bool dataset_read_json(struct dataset_builder *builder, const char *path, struct error *err);
bool dataset_read_text(struct dataset_builder *builder, const char *path, struct span start,
                       struct error *err);
