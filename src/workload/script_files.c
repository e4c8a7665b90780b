#include "workload/script_files.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "input/input.h"
#include "input/json_records.h"
#include "workload/columns.h"
#include "workload/script_reader.h"

/* One record may be a whole session, with every prompt's ids or text. */
enum { READ_AHEAD_BYTES = 4 << 20, MOST_RECORD_BYTES = 512 << 20, MOST_FOLDER_DEPTH = 16 };

struct session_file {
    struct script_reader *reader;
    const struct script_format *format; /* NULL until a record has shown it */
};

static void scan_record(void *context, struct json_scan *scan) {
    struct session_file *file = context;
    if (!file->format) {
        struct json_scan ahead = *scan;
        const struct script_format *format = script_format_of(&ahead);
        if (ahead.broken) {
            *scan = ahead;
            return;
        }
        file->format = format;
        file->reader->state = alloc_zeroed(1, format->state_bytes);
    }
    file->format->scan(file->reader, scan);
}

static bool keep_record(void *context, struct error *err) {
    struct session_file *file = context;
    struct script_reader *reader = file->reader;
    if (reader->settings->most_turns && file->format != &chat_format &&
        file->format != &mooncake_format)
        return columns_refuse_session(err);
    if (reader->format && reader->format != file->format)
        return fail(err, "its format is %s, and an earlier file's is %s; keep one to a folder",
                    file->format->kind, reader->format->kind);
    if (!reader->format)
        reader->builder.scripts->kind = file->format->kind;
    reader->format = file->format;
    return file->format->keep(reader, err);
}

static bool read_file(struct script_reader *reader, const char *path, struct error *err) {
    struct session_file file = {.reader = reader};
    struct json_records_reader records = {.scan = scan_record,
                                          .keep = keep_record,
                                          .context = &file,
                                          .has_enough = &reader->builder.scripts->is_cut,
                                          .line = &reader->line,
                                          .ahead_bytes = READ_AHEAD_BYTES,
                                          .most_bytes = MOST_RECORD_BYTES};
    bool ok = json_records_read(path, &records, err);
    if (!file.format)
        return ok && fail(err, "%s holds no sessions; fetch it again, or remove it", path);
    if (ok && file.format->finish && !file.format->finish(reader, err))
        ok = fail_within(err, "%s, line %" PRId64, path, reader->line);
    file.format->fini(reader->state);
    free(reader->state);
    return ok;
}

/* A downloaded folder has notes beside its data. */
static int may_hold_sessions(const struct dirent *entry) {
    struct span rest = span_of(entry->d_name), stem;
    const char *extension = strrchr(entry->d_name, '.');
    span_split(&rest, ".-", &stem);
    bool is_json = strcasestr(entry->d_name, ".json");
    return entry->d_name[0] != '.' &&
           !(extension && span_is_among(span_of(extension), ".md .rst")) &&
           (is_json || !span_is_among(stem, "readme license licence notice copying citation"));
}

/* Unlike alphasort, it is the same in every locale. */
static int by_name(const struct dirent **left, const struct dirent **right) {
    return strcmp((*left)->d_name, (*right)->d_name);
}

static bool read_folder(struct script_reader *reader, const char *path, int depth,
                        struct error *err) {
    if (depth > MOST_FOLDER_DEPTH)
        return fail(err, "%s is over %d folders deep; remove any link that loops", path,
                    MOST_FOLDER_DEPTH);
    struct dirent **entries;
    int count = scandir(path, &entries, may_hold_sessions, by_name);
    if (count < 0)
        return fail(err, "cannot read %s: %s", path, strerror(errno));
    bool ok = true;
    for (int i = 0; i < count; i++) {
        char *inner = format_text("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/",
                                  entries[i]->d_name);
        struct stat status;
        if (ok && !reader->builder.scripts->is_cut) {
            if (files_is_folder(inner))
                ok = read_folder(reader, inner, depth + 1, err);
            else if (!stat(inner, &status) && !S_ISREG(status.st_mode))
                ok = fail(err, "%s is a pipe or a device; move it out of the folder", inner);
            else
                ok = read_file(reader, inner, err);
        }
        free(inner);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

static bool read_named_file(struct script_reader *reader, const char *path, struct error *err) {
    struct buf start = {0};
    bool ok = input_peek(path, &start, err);
    struct span text = span_trim(buf_span(&start));
    bool is_text = ok && !text_starts_json_records(text) && !span_starts(text, "{") &&
                   !strcasestr(basename(path), ".json");
    buf_fini(&start);
    if (is_text)
        return fail(err, "%s is not JSON, so no row has a second turn; %s", path,
                    reader->settings->most_turns
                        ? "leave out --turns, or add --input-tokens to make turns of its text"
                        : "give it as --dataset or --trace");
    return ok && read_file(reader, path, err);
}

bool scripts_read(struct scripts *scripts, const char *path, const struct script_settings *settings,
                  struct error *err) {
    if (!path[strspn(path, "0123456789,")] && access(path, F_OK))
        return fail(
            err, "there is no file or folder %s; a number of sessions goes in --concurrency", path);
    struct script_reader reader = {.settings = settings};
    script_builder_init(&reader.builder, scripts);
    scripts->ignored = json_array();
    bool ok = files_is_folder(path) ? read_folder(&reader, path, 0, err)
                                    : read_named_file(&reader, path, err);
    script_builder_fini(&reader.builder);
    const char *why = reader.format ? reader.format->if_empty : NULL;
    return ok && (scripts->count || fail(err, "%s holds no session with a request%s%s", path,
                                         why ? ": " : "", why ? why : ""));
}
