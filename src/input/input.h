/* A text file, read in blocks and unzipped if it is gzip. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

struct input {
    struct gzFile_s *file;
    struct buf pending; /* read from the file, and not yet dropped by the caller */
    bool ended;
};

bool input_open(struct input *input, const char *path, struct error *err);
/* Adds a block, or `least_bytes` if that is more. */
bool input_read(struct input *input, size_t least_bytes, struct error *err);
void input_close(struct input *input);

struct line {
    struct span text; /* without its ending */
    int64_t number;
    bool unterminated; /* the file ends within it, so it may be torn */
};

struct line_reader {
    bool (*take)(void *context, const struct line *line, struct error *err);
    void *context;
    size_t most_bytes;      /* of a line; a whole number of MiB */
    const bool *has_enough; /* optional: stops the reading */
};

/* Lines end in LF, CRLF or CR. An error gets the file's name and the line's number. */
bool input_read_lines(const char *path, const struct line_reader *reader, struct error *err);

/* Appends a file's first block, without any byte-order mark or leading space, to tell its format
 * by. Refuses a pipe, which cannot be read again, and a file that is empty or plainly not UTF-8. */
bool input_peek(const char *path, struct buf *start, struct error *err);
