#include "input/json_file.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/json_scan.h"
#include "base/memory.h"

enum { MAX_FILE_BYTES = 1 << 30 };

static void blank_out_non_numbers(struct buf *text) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    bool in_string = false;
    for (char *at = buf_text(text);; at++) {
        at += strcspn(at, in_string ? "\"\\" : "\"NI-");
        if (!*at)
            break;
        in_string ^= *at == '"';
        at += *at == '\\' && at[1];
        for (size_t i = 0; !in_string && i < COUNT_OF(words); i++) {
            if (!strncmp(at, words[i], strlen(words[i]))) {
                memset(at, ' ', strlen(words[i]));
                at[0] = '[';
                at[1] = ']';
            }
        }
    }
}

static int line_at(const struct json_file *file, const char *place) {
    int line = 1;
    for (const char *at = file->text.at; at < place; at++)
        line += *at == '\n';
    return line;
}

bool json_file_read(struct json_file *file, const char *path, struct error *err) {
    *file = (struct json_file){.path = path, .documents = json_array()};
    struct stat status;
    bool is_huge = !stat(path, &status) && status.st_size > MAX_FILE_BYTES;
    if (!is_huge && !files_read(path, 0, MAX_FILE_BYTES + 1, &file->text))
        return fail(err, "cannot read %s: %s", path, strerror(errno));
    if (is_huge || file->text.len > MAX_FILE_BYTES)
        return fail(err, "%s is over the limit of 1 GiB", path);
    blank_out_non_numbers(&file->text);
    struct span rest = span_trim(span_without_bom(buf_span(&file->text)));
    while (rest.len) {
        json_error_t fault;
        json_t *document =
            json_loadb(rest.at, rest.len,
                       JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &fault);
        if (!document)
            return fail(err, "%s, line %d: this is not JSON: %s; mend it, or restore the file",
                        path, line_at(file, rest.at) + fault.line - 1, fault.text);
        json_array_append_new(file->documents, document);
        rest = span_trim(span_after(rest, (size_t)fault.position));
    }
    return json_array_size(file->documents) || fail(err, "%s, line 1: the file is empty", path);
}

/* Walks the text and the tree in step, and stops the scan at `wanted` if the tree holds it. */
static bool walk_to(struct json_scan *scan, const json_t *tree, const json_t *wanted) {
    char bracket = json_scan_peek(scan);
    if (tree == wanted)
        return true;
    if (!json_scan_enter(scan, bracket == '[' ? '[' : '{'))
        return false;
    void *member = json_object_iter((json_t *)tree);
    struct span key;
    for (size_t i = 0; bracket == '[' ? json_scan_element(scan) : json_scan_member(scan, &key);
         i++) {
        if (walk_to(scan, member ? json_object_iter_value(member) : json_array_get(tree, i),
                    wanted))
            return true;
        member = json_object_iter_next((json_t *)tree, member);
    }
    return false;
}

bool json_file_blame(const struct json_file *file, const json_t *value, struct error *err) {
    struct json_scan scan = json_scan_of(span_without_bom(buf_span(&file->text)));
    for (size_t i = 0; i < json_array_size(file->documents); i++)
        if (walk_to(&scan, json_array_get(file->documents, i), value))
            return fail_within(err, "%s, line %d", file->path, line_at(file, scan.at));
    return fail_within(err, "%s", file->path);
}

void json_file_fini(struct json_file *file) {
    buf_fini(&file->text);
    json_decref(file->documents);
}
