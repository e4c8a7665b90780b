#include "compat/client_result.h"

#include <math.h>

#include "base/json.h"
#include "input/json_file.h"

static bool take_figures(struct client_result *result, const json_t *root, struct error *err) {
    double start_s = json_number_at(root, "benchmark_start_time_unix");
    double end_s = json_number_at(root, "benchmark_end_time_unix");
    if (!(start_s > 0 && end_s > start_s && end_s < 7e9))
        return fail(err, "it needs benchmark_start_time_unix and a later benchmark_end_time_unix, "
                         "as InferenceX writes them; otherwise use --from and --to");
    *result = (struct client_result){llround(start_s * 1e6) * 1000, llround(end_s * 1e6) * 1000,
                                     json_number_at(root, "completed"),
                                     json_number_at(root, "total_input_tokens"),
                                     json_number_at(root, "total_output_tokens")};
    return true;
}

bool client_result_read(struct client_result *result, const char *path, struct error *err) {
    struct json_file file;
    bool ok = json_file_read(&file, path, err) &&
              (json_array_size(file.documents) == 1 ||
               fail(err, "%s holds several results; keep one", path)) &&
              (take_figures(result, json_array_get(file.documents, 0), err) ||
               fail_within(err, "%s", path));
    json_file_fini(&file);
    return ok || fail_within(err, "--result");
}
