/* What the readers of the session formats share. */
#pragma once

#include "base/json_scan.h"
#include "workload/script_builder.h"
#include "workload/script_files.h"

struct script_reader {
    struct script_builder builder;
    const struct script_settings *settings;
    const struct script_format *format; /* of every file so far, or NULL */
    void *state;                        /* the format's own, zeroed for each file */
    int64_t line; /* of the record at hand. `finish` sets it to the line that it refuses. */
};

struct script_format {
    const char *kind;
    size_t state_bytes;
    /* As in struct json_records_reader. */
    void (*scan)(struct script_reader *reader, struct json_scan *scan);
    bool (*keep)(struct script_reader *reader, struct error *err);
    /* Optional: builds the sessions whose records may lie anywhere in the file. */
    bool (*finish)(struct script_reader *reader, struct error *err);
    void (*fini)(void *state);
    const char *if_empty; /* optional: why no session may have a request, and the remedy */
};

extern const struct script_format weka_format, mooncake_format, bailian_format, chat_format,
    mlperf_format, otel_format;

/* By a file's first record. What is nothing else is taken for a chat log. */
const struct script_format *script_format_of(struct json_scan *scan);

void script_ignore(struct script_reader *reader, struct span field);
/* Whether the text has reached --dataset-mib. */
bool script_text_is_full(const struct script_reader *reader);
/* For a format that cannot stop there, since any record may belong to any session. */
bool script_check_text_room(const struct script_reader *reader, struct error *err);
/* The same key for an id, with or without quotes. */
uint64_t script_key_of(struct span id);
/* A number; NaN for null, and minus infinity, which no check passes, for any other value. */
double script_scan_number(struct json_scan *scan);
double script_number_of(struct span json);
/* These name the field if they refuse its value. A length of 0 becomes 1. */
bool script_take_length(const char *field, double value, int32_t *tokens, struct error *err);
bool script_take_time(const char *field, double value, int64_t unit_ns, int64_t *time_ns,
                      struct error *err);
/* Refuses a pause that must be in another unit, or a typo. */
bool script_check_pause(int64_t pause_ns, struct error *err);
