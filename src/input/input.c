#include "input/input.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <zlib.h>

enum { BLOCK_BYTES = 1 << 18 };

bool input_open(struct input *input, const char *path, struct error *err) {
    *input = (struct input){.file = gzopen(path, "rbe")};
    if (input->file)
        gzbuffer(input->file, BLOCK_BYTES / 4);
    return input->file || fail(err, "cannot read %s: %s", path, strerror(errno));
}

bool input_read(struct input *input, size_t least_bytes, struct error *err) {
    size_t wanted = least_bytes > BLOCK_BYTES ? least_bytes : BLOCK_BYTES;
    int count = gzread(input->file, buf_reserve(&input->pending, wanted), (unsigned)wanted), code;
    input->pending.len += count > 0 ? (size_t)count : 0;
    input->ended = count <= 0;
    const char *problem = gzerror(input->file, &code);
    return !input->ended || code == Z_OK || fail(err, "cannot read %s", problem);
}

void input_close(struct input *input) {
    gzclose(input->file);
    buf_fini(&input->pending);
}

static bool has_enough(const struct line_reader *reader) {
    return reader->has_enough && *reader->has_enough;
}

/* Passes on the complete lines that are pending, and at the end of the file the rest too. */
static bool take_lines(struct input *input, const struct line_reader *reader, struct line *line,
                       struct error *err) {
    struct span rest = buf_span(&input->pending), text;
    const char *ending = memchr(rest.at, '\n', rest.len) ? "\n" : "\r";
    while (span_split(&rest, ending, &text) && !has_enough(reader)) {
        /* A CR at the very end of a block may be half of a CRLF. */
        bool is_complete = rest.at && (rest.len || *ending == '\n' || input->ended);
        if (!is_complete && !(input->ended && text.len))
            break;
        text.len -= text.len && text.at[text.len - 1] == '\r';
        *line = (struct line){span_without_bom(text), line->number + 1, !rest.at};
        if (!reader->take(reader->context, line, err))
            return false;
    }
    buf_drop_front(&input->pending,
                   input->ended ? input->pending.len : (size_t)(text.at - input->pending.at));
    if (input->pending.len <= reader->most_bytes || has_enough(reader))
        return true;
    line->number++;
    return fail(err, "the line is over the limit of %zu MiB; is this the right file?",
                reader->most_bytes >> 20);
}

bool input_read_lines(const char *path, const struct line_reader *reader, struct error *err) {
    struct input input;
    if (!input_open(&input, path, err))
        return false;
    struct line line = {0};
    bool ok = true;
    while (ok && !input.ended && !has_enough(reader))
        ok = input_read(&input, input.pending.len, err) &&
             (take_lines(&input, reader, &line, err) ||
              fail_within(err, "%s, line %" PRId64, path, line.number));
    input_close(&input);
    return ok;
}

bool input_peek(const char *path, struct buf *start, struct error *err) {
    struct stat status;
    if (!stat(path, &status) && !S_ISREG(status.st_mode))
        return fail(err, "%s is a folder, pipe or device; name a file, which may be gzip%s", path,
                    S_ISDIR(status.st_mode) ? ", or give a folder of agents' traces as --sessions"
                                            : "");
    struct input input;
    if (!input_open(&input, path, err))
        return false;
    bool ok = input_read(&input, 0, err);
    buf_add(start, span_trim(span_without_bom(buf_span(&input.pending))));
    input_close(&input);
    if (ok && strlen(buf_text(start)) < start->len)
        return fail(err,
                    "%s is not UTF-8 text, but perhaps UTF-16, Parquet or a spreadsheet; save it "
                    "as JSONL or CSV, in UTF-8",
                    path);
    return ok && (start->len || fail(err, "%s is empty", path));
}
