/* The records of a JSON list or of JSON lines, one at a time, however large the file. gzip too. */
#pragma once

#include "base/error.h"
#include "base/json_scan.h"

enum { JSON_RECORD_MAX_BYTES = 64 << 20 };

struct json_records_reader {
    /* Scans one record and notes what it needs. A record that is cut short is scanned again. */
    void (*scan)(void *context, struct json_scan *scan);
    /* Called after a complete record. The spans that `scan` noted are still valid. */
    bool (*keep)(void *context, struct error *err);
    void *context;
    const bool *has_enough; /* optional: stops the reading */
    int64_t *line;          /* optional: set to each record's, for `keep` */
    size_t ahead_bytes;     /* kept in memory, so that a record of up to that is scanned once */
    size_t most_bytes;      /* of a record, in whole MiB; 0 for JSON_RECORD_MAX_BYTES */
};

bool json_records_read(const char *path, const struct json_records_reader *reader,
                       struct error *err);

/* Whether a file that begins with `start` holds JSON records. */
bool text_starts_json_records(struct span start);
