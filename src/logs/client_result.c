#include "logs/client_result.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>

#include "base/files.h"

enum { MAX_RESULT_BYTES = 1 << 30 };

static double number_at(const json_t *root, const char *key) {
    const json_t *value = json_object_get(root, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* Python writes NaN and Infinity, which are not JSON. No figure that we need is one. */
static void replace_non_numbers(struct buf *text) {
    static const char *const words[] = {"NaN", "Infinity"};
    for (size_t i = 0; i < 2; i++) {
        for (char *at = buf_text(text); (at = strstr(at, words[i]));) {
            memset(at, ' ', strlen(words[i]));
            *at = '0';
        }
    }
}

static bool take_figures(struct client_result *result, const json_t *root, struct error *err) {
    double start_s = number_at(root, "benchmark_start_time_unix");
    double end_s = number_at(root, "benchmark_end_time_unix");
    if (!(start_s > 0 && end_s > start_s && end_s < 7e9))
        return fail(err,
                    "it needs benchmark_start_time_unix and a later benchmark_end_time_unix, as "
                    "InferenceX writes them; otherwise use --from and --to");
    *result = (struct client_result){
        llround(start_s * 1e6) * 1000, llround(end_s * 1e6) * 1000, number_at(root, "completed"),
        number_at(root, "total_input_tokens"), number_at(root, "total_output_tokens")};
    return true;
}

bool client_result_read(struct client_result *result, const char *path, struct error *err) {
    struct buf text = {0};
    bool ok = files_read(path, 0, MAX_RESULT_BYTES, &text) || fail(err, "%s", strerror(errno));
    replace_non_numbers(&text);
    struct span json = span_without_bom(buf_span(&text));
    json_error_t fault;
    json_t *root = json_loadb(json.at, json.len, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &fault);
    ok = ok && (root || fail(err, "line %d is not JSON: %s", fault.line, fault.text)) &&
         take_figures(result, root, err);
    json_decref(root);
    buf_fini(&text);
    return ok || fail_within(err, "--result %s", path);
}
