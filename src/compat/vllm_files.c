/* The data sets of vLLM that are files. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <unistd.h>

#include "base/files.h"
#include "base/json.h"
#include "compat/vllm_translation.h"
#include "input/json_records.h"
#include "workload/columns.h"
#include "workload/trace.h"

/* The rows become the data set, in a file that vllm_flags_fini removes. */
static bool replace_dataset(struct vllm_flags *flags, struct span rows, struct error *err) {
    const char *folder = getenv("TMPDIR");
    char *path = text_store_keep(&flags->texts, format_text("%s/%.100s.XXXXXX",
                                                            folder && *folder ? folder : "/tmp",
                                                            basename(flags->dataset_path)));
    int fd = mkstemp(path);
    bool ok = (fd >= 0 && files_write_all(fd, rows)) ||
              fail_run(err, "cannot write %s: %s; set TMPDIR", path, strerror(errno));
    if (fd >= 0) {
        close(fd);
        flags->dataset_path = flags->temporary_file = path;
    }
    return ok;
}

struct rows {
    const struct vllm_flags *flags;
    /* Returns the row to keep in place of this one, or NULL. Without it, rows are only counted. */
    json_t *(*edit)(const struct vllm_flags *flags, json_t *row);
    struct span row;
    struct buf kept;
    int64_t count;
    bool is_changed;
};

static void scan_row(void *context, struct json_scan *scan) {
    ((struct rows *)context)->row = json_scan_raw(scan);
}

static bool keep_row(void *context, struct error *err) {
    struct rows *rows = context;
    if (!rows->edit) {
        rows->count++;
        return true;
    }
    json_error_t fault;
    json_t *row = json_loadb(rows->row.at, rows->row.len, JSON_ALLOW_NUL, &fault);
    if (!row)
        return fail(err, "this row is no JSON object (%s); mend it", fault.text);
    json_t *edited = rows->edit(rows->flags, row);
    rows->is_changed |= !json_equal(row, edited);
    json_decref(row);
    if (edited) {
        json_add_text(&rows->kept, edited, JSON_COMPACT);
        buf_add_text(&rows->kept, "\n");
        rows->count++;
    }
    return true;
}

static bool read_rows(struct vllm_flags *flags, struct rows *rows, struct error *err) {
    rows->flags = flags;
    bool ok =
        json_records_read(flags->dataset_path,
                          &(struct json_records_reader){scan_row, keep_row, .context = rows}, err);
    ok = ok && (!rows->is_changed || replace_dataset(flags, buf_span(&rows->kept), err));
    buf_fini(&rows->kept);
    return ok;
}

/* `own_length` is the data set's flag for the replies' length, where -1 keeps each row's. */
static void add_prompts(struct vllm_flags *flags, const char *own_length, const char *usual) {
    ADD(flags, "--dataset=%s", flags->dataset_path);
    if (!api_has(flags->api, TAKES_ONLY_AUDIO))
        ADD(flags, "--no-salt");
    if (!flags->keeps_order)
        ADD(flags, "--shuffle");
    const char *tokens = vllm_given(flags, "output-len", vllm_given(flags, own_length, usual));
    if (strcmp(tokens, "-1") != 0 && api_has(flags->api, GENERATES))
        ADD(flags, "--output-tokens=%s", tokens);
}

static void limit_to_rows(struct vllm_flags *flags, int64_t rows) {
    if (flags->prompts <= 0 || (flags->sends_rows_once && rows < flags->requests))
        flags->requests = rows;
}

bool vllm_add_sharegpt(struct vllm_flags *flags, struct error *err) {
    (void)err;
    add_prompts(flags, "sharegpt-output-len", "-1");
    ADD(flags, "--longest-row=1024:2048");
    return true;
}

static bool add_custom_rows(struct vllm_flags *flags, struct rows *rows, struct error *err) {
    bool must_read = rows->edit || flags->prompts <= 0 || flags->sends_rows_once;
    if (must_read && !read_rows(flags, rows, err))
        return false;
    limit_to_rows(flags, rows->count);
    add_prompts(flags, "custom-output-len", "256");
    return true;
}

/* vLLM sends the prompt alone, where llmdyno run would add a row's context, files and fields. */
static json_t *with_prompt_alone(const struct vllm_flags *flags, json_t *row) {
    (void)flags;
    json_t *kept = json_copy(row), *value;
    const char *key;
    if (!json_text_at(row, "prompt"))
        return kept;
    json_object_foreach (row, key, value) {
        enum column_role role = column_named(span_of(key)).role;
        if (strcmp(key, "prompt") != 0 && role != COLUMN_LENGTH && role != COLUMN_OTHER)
            json_object_del(kept, key);
    }
    return kept;
}

bool vllm_add_custom(struct vllm_flags *flags, struct error *err) {
    const char *suffix = strrchr(flags->dataset_path, '.');
    struct rows rows = {.edit = suffix && !strcmp(suffix, ".jsonl") ? with_prompt_alone : NULL};
    if (!add_custom_rows(flags, &rows, err))
        return false;
    if (rows.is_changed)
        NOTE(flags, "only each row's prompt is sent, as in vLLM; llmdyno run sends the rest too");
    return true;
}

/* vLLM finds a row's files from the working folder, and llmdyno run from the data set's. */
static void anchor_paths(const char *dataset_path, json_t *value) {
    const char *key, *text = json_string_value(value);
    json_t *member;
    for (size_t i = 0; i < json_array_size(value); i++)
        anchor_paths(dataset_path, json_array_get(value, i));
    json_object_foreach (value, key, member)
        if (span_is_among(span_of(key), "image_files audio content image image_url url"))
            anchor_paths(dataset_path, member);
    if (!text || json_string_length(value) >= PATH_MAX)
        return;
    char *beside =
        format_text("%.*s%s", (int)(basename(dataset_path) - dataset_path), dataset_path, text);
    char *path = realpath(access(text, F_OK) ? beside : text, NULL);
    if (path)
        json_string_set(value, path);
    free(path);
    free(beside);
}

/* In vLLM's order: the text, and then the files. NULL for a row of another shape. */
static json_t *parts_of(json_t *row) {
    json_t *images = json_object_get(row, "image_files"), *audio = json_object_get(row, "audio");
    if (json_is_array(json_object_get(row, "content")))
        return json_incref(json_object_get(row, "content"));
    if (!json_is_array(images) && !json_is_string(audio))
        return NULL;
    json_t *parts =
        json_pack("[{s:s,s:s}]", "type", "text", "text", json_text_or(row, "prompt", ""));
    for (size_t i = 0; i < json_array_size(images); i++)
        json_array_append_new(parts, json_pack("{s:s,s:{s:O}}", "type", "image_url", "image_url",
                                               "url", json_array_get(images, i)));
    if (json_is_string(audio))
        json_array_append_new(parts, json_pack("{s:s,s:O}", "type", "audio", "audio", audio));
    return parts;
}

static json_t *with_media_found(const struct vllm_flags *flags, json_t *row) {
    json_t *found = json_deep_copy(row);
    anchor_paths(flags->dataset_path, found);
    json_t *parts = api_has(flags->api, TAKES_ONLY_AUDIO) ? NULL : parts_of(found);
    if (!parts)
        return found;
    json_decref(found);
    return json_pack("{s:[{s:s,s:o}],s:O*}", "messages", "role", "user", "content", parts,
                     "output_tokens", json_object_get(row, "output_tokens"));
}

bool vllm_add_custom_media(struct vllm_flags *flags, struct error *err) {
    if (vllm_given(flags, "custom-ensure-client-side-data", NULL))
        NOTE(flags, "local files are sent inline, but llmdyno downloads no URL: the server does");
    return add_custom_rows(flags, &(struct rows){.edit = with_media_found}, err);
}

static json_t *if_in_category(const struct vllm_flags *flags, json_t *row) {
    return json_is_text(json_at(row, "category"), flags->category) ? json_incref(row) : NULL;
}

bool vllm_add_spec_bench(struct vllm_flags *flags, struct error *err) {
    const char *path = flags->dataset_path;
    struct rows rows = {.edit = flags->category ? if_in_category : NULL};
    if (!read_rows(flags, &rows, err))
        return false;
    if (!rows.count && flags->category)
        return fail(err, "no row of %s has the category %s; check --spec-bench-category", path,
                    flags->category);
    limit_to_rows(flags, rows.count);
    add_prompts(flags, "spec-bench-output-len", "256");
    return true;
}

/* Each field of a trace's row, and the flag that gives it another name. */
static const char *const trace_fields[][2] = {{"timestamp", "timed-trace-label-timestamp"},
                                              {"input_length", "timed-trace-label-input-length"},
                                              {"output_length", "timed-trace-label-output-length"},
                                              {"hash_ids", "timed-trace-label-hash-ids"}};

static json_t *with_usual_names(const struct vllm_flags *flags, json_t *row) {
    json_t *renamed = json_object();
    for (size_t i = 0; i < COUNT_OF(trace_fields); i++)
        json_object_set(
            renamed, trace_fields[i][0],
            json_object_get(row, vllm_given(flags, trace_fields[i][1], trace_fields[i][0])));
    return renamed;
}

bool vllm_add_timed_trace(struct vllm_flags *flags, struct error *err) {
    static const char *const units[] = {"s", "ms", "us", "ns"};
    char *end;
    double unit_s = strtod(vllm_given(flags, "timed-trace-sec-multiplier", "1"), &end);
    if (*end || !(unit_s >= 1e-10 && unit_s <= 1000))
        return fail(err, "--timed-trace-sec-multiplier: give the seconds in one unit of the "
                         "timestamps, such as 0.001 for milliseconds");
    /* The nearest unit, and a speed for the rest of the factor. */
    size_t unit = (size_t)fmax(0, round(-log10(unit_s) / 3));
    bool is_renamed = false;
    for (size_t i = 0; i < COUNT_OF(trace_fields); i++)
        is_renamed |= strcmp(vllm_given(flags, trace_fields[i][1], trace_fields[i][0]),
                             trace_fields[i][0]) != 0;
    if (is_renamed && !read_rows(flags, &(struct rows){.edit = with_usual_names}, err))
        return false;
    struct trace trace;
    bool ok = trace_read(&trace,
                         &(struct workload_options){.trace = flags->dataset_path,
                                                    .trace_unit = units[unit],
                                                    .block_tokens = flags->block_tokens},
                         NULL, err);
    if (!ok && strstr(err->message, "--block-tokens"))
        error_prefix(err, "--timed-trace-chunk-hash-size stands for --block-tokens here");
    /* vLLM never begins a trace again. */
    if ((int64_t)trace.row_count <= flags->requests)
        flags->requests = 0;
    trace_fini(&trace);
    ADD(flags, "--trace=%s", flags->dataset_path);
    ADD(flags, "--trace-unit=%s", units[unit]);
    ADD(flags, "--speed=%.10g", pow(1000, -(double)unit) / unit_s);
    ADD(flags, "--block-tokens=%" PRId64, flags->block_tokens);
    return ok;
}
