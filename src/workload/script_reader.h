/* What the readers of the session formats share. */
#pragma once

#include "base/json_scan.h"
#include "workload/script_builder.h"
#include "workload/script_files.h"

struct script_reader {
    struct script_builder builder;
    const struct script_settings *settings;
    void *state;  /* the format's own, zeroed for each file */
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
};

extern const struct script_format weka_format;

void script_ignore(struct script_reader *reader, struct span field);
/* Whether the text has reached --dataset-mib. */
bool script_text_is_full(const struct script_reader *reader);
/* A number; NaN for null, and minus infinity, which no check passes, for any other value. */
double script_scan_number(struct json_scan *scan);
/* These name the field if they refuse its value. A length of 0 becomes 1. */
bool script_take_length(const char *field, double value, int32_t *tokens, struct error *err);
bool script_take_time(const char *field, double value, int64_t unit_ns, int64_t *time_ns,
                      struct error *err);
/* Refuses a pause that must be in another unit, or a typo. */
bool script_check_pause(int64_t pause_ns, struct error *err);
