#include "recording/point_files.h"

#include "recording/point_line.h"
#include "recording/request_line.h"

static bool append_requests(const struct folder *folder, size_t index,
                            const struct point_recording *point, struct error *err) {
    struct buf lines = {0};
    bool ok = true;
    size_t left = point->requests.count;
    FOR_EACH_REQUEST (request, point) {
        request_line_write(&lines, index, point, request, folder->origin_ns);
        if (!--left || lines.len >= FOLDER_APPEND_BYTES) {
            ok = ok && folder_append(folder, "requests.jsonl", buf_span(&lines), err);
            lines.len = 0;
        }
    }
    buf_fini(&lines);
    return ok;
}

bool point_files_append(const struct folder *folder, size_t index,
                        const struct point_recording *point, struct error *err) {
    /* The point's own line goes last: it vouches that all of its requests are there. */
    if (!append_requests(folder, index, point, err))
        return false;
    struct buf line = {0};
    json_add_text(&line, point_line_write(index, point, folder->origin_ns), JSON_COMPACT);
    buf_add_text(&line, "\n");
    bool ok = folder_append(folder, "points.jsonl", buf_span(&line), err);
    buf_fini(&line);
    return ok;
}
