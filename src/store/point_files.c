#include "store/point_files.h"

#include "store/point_line.h"
#include "store/request_line.h"

static bool append_requests(void *folder, struct span lines, struct error *err) {
    return folder_append(folder, REQUESTS_FILE, lines, err);
}

bool point_files_append(const struct folder *folder, size_t index,
                        const struct point_recording *point, struct error *err) {
    /* The point's own line goes last: it vouches that all of its requests are there. */
    if (!request_lines_write(point, index, folder->origin_ns, append_requests, (void *)folder, err))
        return false;
    struct buf line = {0};
    json_add_text(&line, point_line_write(index, point, folder->origin_ns), JSON_COMPACT);
    buf_add_text(&line, "\n");
    bool ok = folder_append(folder, POINTS_FILE, buf_span(&line), err);
    buf_fini(&line);
    return ok;
}
