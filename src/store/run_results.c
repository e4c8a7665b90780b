#include "store/run_results.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/json.h"
#include "input/json_pick.h"
#include "recording/case_name.h"
#include "recording/records.h"
#include "store/file_names.h"

static bool holds_result(const char *folder) {
    char *path = format_text("%s/" RESULT_FILE, folder);
    bool holds = !access(path, F_OK);
    free(path);
    return holds;
}

static json_t *subfolders_with_results(const char *path) {
    json_t *folders = json_array();
    DIR *listing = opendir(path);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char *folder = format_text("%s/%s", path, entry->d_name);
        if (entry->d_name[0] != '.' && holds_result(folder))
            json_array_append_new(folders, json_string_nocheck(folder));
        free(folder);
    }
    if (listing)
        closedir(listing);
    return folders;
}

bool run_results_exist(const char *path) {
    json_t *folders = subfolders_with_results(path);
    bool exist = json_array_size(folders);
    json_decref(folders);
    return exist;
}

bool run_result_check(const struct json_file *file, struct error *err) {
    const json_t *root = json_array_get(file->documents, 0), *points = json_at(root, "points");
    double format = json_number_at(root, "format");
    if (format > RECORDING_FORMAT)
        return fail(err, "%s is of format %.0f, from a later llmdyno; upgrade to read it",
                    file->path, format);
    if (format != RECORDING_FORMAT || !json_is_object(json_at(root, "plan")) ||
        (points && !json_is_array(points)) ||
        (json_at(root, "workload") && !json_is_object(json_at(root, "workload"))))
        return fail_in(file, root, err, "this is not a whole result of llmdyno; restore the file");
    for (size_t i = 0; i < json_array_size(points); i++)
        if (!json_text_at(json_array_get(points, i), "label"))
            return fail_in(file, json_array_get(points, i), err,
                           "a point has no label; restore the file");
    return true;
}

json_t *run_result_read(const char *folder, struct error *err) {
    char *path = format_text("%s/" RESULT_FILE, folder);
    struct json_file file;
    bool ok = json_file_read(&file, path, err) && run_result_check(&file, err);
    json_t *result = ok ? json_incref(json_array_get(file.documents, 0)) : NULL;
    json_file_fini(&file);
    free(path);
    return result;
}

json_t *run_result_pick(const char *folder, const json_t *shape, struct buf *scratch,
                        struct error *err) {
    enum { MOST_PICKED_BYTES = 1 << 28 };
    char *path = format_text("%s/" RESULT_FILE, folder);
    struct stat status;
    /* Reading a pipe could wait for ever. */
    bool is_file =
        stat(path, &status) || S_ISREG(status.st_mode) || fail(err, "%s is not a file", path);

    scratch->len = 0;
    json_t *result = is_file && files_read(path, 0, MOST_PICKED_BYTES, scratch)
                         ? json_pick(buf_span(scratch), shape)
                         : NULL;
    struct json_file file = {path, *scratch, json_array()};
    json_array_append(file.documents, result);
    /* The whole reader says what is wrong, and on which line. */
    if (is_file && !(result && run_result_check(&file, err))) {
        json_decref(result);
        result = run_result_read(folder, err);
    }
    json_decref(file.documents);
    free(path);
    return result;
}

/* Keeps both lists in the order of starting. */
static bool add_run(json_t *folders, json_t *results, const char *folder, struct error *err) {
    json_t *result = run_result_read(folder, err);
    if (!result)
        return false;
    size_t place = 0;
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *other = json_array_get(results, i);
        place += json_number_at(other, "start_unix_s") < json_number_at(result, "start_unix_s");
        if (!json_equal(json_at(other, "cases"), json_at(result, "cases")) ||
            json_equal(json_at(other, "case"), json_at(result, "case"))) {
            json_decref(result);
            return fail(err,
                        "%s and %s are not cases of one run; name one run's folder, or see them "
                        "all with llmdyno history",
                        json_string_value(json_array_get(folders, i)), folder);
        }
    }
    json_array_insert_new(results, place, result);
    json_array_insert_new(folders, place, json_string_nocheck(folder));
    return true;
}

static void note_missing_cases(struct run_results *runs) {
    size_t index;
    json_t *name;
    json_array_foreach (json_at(json_array_get(runs->results, 0), "cases"), index, name) {
        bool is_there = !json_is_string(name);
        for (size_t i = 0; i < json_array_size(runs->results); i++)
            is_there |= json_is_text(
                name, json_text_or(json_array_get(runs->results, i), "case", UNNAMED_CASE));
        if (!is_there)
            json_array_append(runs->missing_cases, name);
    }
}

bool run_results_read(struct run_results *runs, const char *path, struct error *err) {
    *runs = (struct run_results){json_array(), json_array(), !holds_result(path), json_array()};
    if (!runs->is_set)
        return add_run(runs->folders, runs->results, path, err);
    char *tuning = format_text("%s/" TUNE_FILE, path);
    bool is_tuning = !access(tuning, F_OK);
    free(tuning);
    if (is_tuning)
        return fail(err,
                    "%s is a tuning; llmdyno tune --resume shows it again, and takes a new "
                    "--target-rate or price. Its runs are under trials/",
                    path);
    json_t *within = subfolders_with_results(path);
    bool ok = json_array_size(within) ||
              fail(err, "%s %s; name the folder that llmdyno run wrote", path,
                   files_is_folder(path) ? "holds no result.json" : "is no folder");
    for (size_t i = 0; ok && i < json_array_size(within); i++)
        ok = add_run(runs->folders, runs->results, json_string_value(json_array_get(within, i)),
                     err);
    json_decref(within);
    note_missing_cases(runs);
    return ok;
}

void run_results_fini(struct run_results *runs) {
    json_decref(runs->folders);
    json_decref(runs->results);
    json_decref(runs->missing_cases);
}
