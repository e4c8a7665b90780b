#include "store/marks_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

bool marks_file_append(const char *stage, struct error *err) {
    const char *path = getenv(MARKS_VARIABLE);
    if (!path)
        return fail(err,
                    "nothing is monitoring this; run the script as: llmdyno monitor -- SCRIPT");
    if (!span_trim(span_of(stage)).len || strlen(stage) > MAX_STAGE_NAME_BYTES)
        return fail(err, "a stage needs a name of 1 to %d bytes", MAX_STAGE_NAME_BYTES);
    struct buf line = {0};
    int64_t now_ns = clock_now_ns();
    buf_printf(&line, "%" PRId64 " ", now_ns + clock_unix_offset_ns(now_ns));
    text_add_clean(&line, span_of(stage), SIZE_MAX);
    buf_add_text(&line, "\n");
    int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    bool ok = (fd >= 0 && files_write_all(fd, buf_span(&line))) ||
              fail_run(err, "cannot write %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    buf_fini(&line);
    return ok;
}

void marks_file_read(const struct folder *folder, int64_t *offset, struct stage_marks *marks) {
    char *path = folder_file(folder, MARKS_FILE);
    struct buf text = {0};
    files_read(path, *offset, SIZE_MAX, &text);
    int64_t now_ns = clock_now_ns(), unix_offset_ns = clock_unix_offset_ns(now_ns);
    for (char *line = buf_text(&text), *end, *stage; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        *offset += end + 1 - line;
        int64_t unix_ns = strtoll(line, &stage, 10);
        if (*stage == ' ' && unix_ns > 0)
            stage_marks_add(marks, min_i64(unix_ns - unix_offset_ns, now_ns), NO_POINT, stage + 1);
    }
    buf_fini(&text);
    free(path);
}
