#include "compat/result_files.h"

#include <sys/stat.h>

#include "base/files.h"
#include "base/json.h"
#include "compat/megatron_result.h"
#include "compat/serving_result.h"
#include "compat/vllm_sweep.h"
#include "gate/baseline.h"

static bool take_file(struct result_set *set, const struct json_file *file, struct error *err) {
    const json_t *root = json_array_get(file->documents, 0);
    const struct serving_client *client = serving_client_of(file);
    if (client) {
        set->figures = figures_new(client->definitions);
        return serving_results_add(set->figures, UNNAMED_CASE, file, err);
    }
    if (json_at(root, "successful_requests"))
        return fail_in(file, root, err,
                       "this is a result of SGLang's offline benchmark, which times no server; "
                       "give one of its bench_serving");
    if (json_array_size(file->documents) > 1)
        return fail_in(file, json_array_get(file->documents, 1), err,
                       "a second JSON value begins; remove it, or restore the file");
    if (json_at(root, "points"))
        return run_result_check(file, err) &&
               result_set_take_runs(set, &(struct run_results){.results = file->documents}, err);
    if (json_at(root, "platforms") || json_at(root, "format"))
        return baseline_take(set, file, err);
    if (megatron_file_is(root))
        return megatron_file_take(set, file, err);
    return fail_in(
        file, root, err,
        "this is no baseline or result of llmdyno, Megatron, vLLM, InferenceX or SGLang");
}

bool result_set_read(struct result_set *set, const char *path, struct error *err) {
    *set = (struct result_set){.path = path};
    if (vllm_sweep_is(path))
        return vllm_sweep_take(set, err);
    if (!strcmp(basename(path), "summary.csv"))
        return fail(err,
                    "%s is only a table; for the results of vllm bench sweep, name the folder that "
                    "holds it",
                    path);
    if (files_is_folder(path)) {
        struct run_results runs;
        bool ok = run_results_read(&runs, path, err) && result_set_take_runs(set, &runs, err);
        run_results_fini(&runs);
        return ok;
    }
    struct json_file file;
    bool ok = json_file_read(&file, path, err) && take_file(set, &file, err);
    json_file_fini(&file);
    return ok;
}

static bool put_megatrons(json_t *root, const char *platform, const json_t *figures,
                          struct error *err) {
    json_t *cases = json_object_get(figures, "cases");
    if (json_object_size(cases) > 1 || figures_definitions(figures) != BY_LLMDYNO)
        return fail(err,
                    "Megatron's baseline takes one case of a run folder; name that case's folder");
    return !json_object_set_new(root, platform, megatron_results_of(json_first(cases), err));
}

bool baseline_record(const char *path, const char *platform, const json_t *figures, bool force,
                     struct buf *dropped, struct error *err) {
    if (!baseline_check_run(figures, force, err))
        return false;
    int lock = files_lock(path);
    struct result_set old = {0};
    struct json_file file = {0};
    struct stat status;
    bool exists = !stat(path, &status) && status.st_size;
    bool ok =
        !exists ||
        (result_set_read(&old, path, err) &&
         (old.platforms ||
          fail(err, "%s holds results, not a baseline, and is left as it is; name another file",
               path)) &&
         json_file_read(&file, path, err));
    json_t *root =
        exists ? json_incref(json_array_get(file.documents, 0))
               : OBJECT_OF({"format", json_integer(BASELINE_FORMAT)}, {"platforms", json_object()});
    if (ok && old.is_megatrons)
        ok = put_megatrons(root, platform, figures, err);
    else if (ok)
        baseline_put(root, platform, figures, dropped);
    ok = ok && baseline_save(path, root, err);
    json_decref(root);
    json_file_fini(&file);
    result_set_fini(&old);
    files_unlock(lock, path);
    return ok;
}
