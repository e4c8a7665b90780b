/* One file, read as a trace, as a data set and as a plan. Nothing that it names is run. */
#include "api/rows.h"
#include "base/json_scan.h"
#include "plan/plans.h"
#include "workload/dataset.h"
#include "workload/trace.h"

#include "fuzz.h"

static void read_trace(const char *path) {
    struct trace trace;
    struct error err;
    if (trace_read(&trace, &(struct workload_options){.trace = path, .block_tokens = 512}, NULL,
                   &err)) {
        for (int64_t number = 1; number <= 2 * (int64_t)trace.row_count; number++)
            REQUIRE(trace_due_ns(&trace, number) >= trace_due_ns(&trace, number - 1));
        trace_due_within(&trace, 0, 1000000000, 1000);
        trace_fit(&trace, 4096, 0);
    }
    trace_fini(&trace);
}

/* A turn goes into a request as it is. */
static void require_json(struct span text, enum prompt_form form) {
    struct buf json = {0};
    buf_add_text(&json, form == FORM_TEXT ? "\"" : "{");
    buf_add(&json, text);
    buf_add_text(&json, form == FORM_TEXT ? "\"" : "}");
    struct json_scan scan = json_scan_of(buf_span(&json));
    json_scan_skip(&scan);
    REQUIRE(json_scan_finished(&scan));
    buf_fini(&json);
}

static void read_dataset(const char *path, int turns) {
    json_t *replaced = json_pack("{s:n,s:n}", "model", "stream");
    struct dataset dataset;
    struct error err;
    bool ok = dataset_read(
        &dataset, path,
        &(struct dataset_settings){1 << 20, turns, turns > 1, replaced, api_for_rows()}, &err);
    for (size_t i = 0; ok && i < dataset.row_count; i++) {
        struct dataset_row row = dataset.rows[i];
        for (size_t j = row.first_turn; j < row.first_turn + row.turn_count; j++) {
            const struct dataset_turn *turn = &dataset.turns[j];
            REQUIRE(turn->salt_at == NO_SALT_PLACE || turn->salt_at <= turn->len);
            require_json(dataset_text(&dataset, turn), row.form);
        }
    }
    dataset_fini(&dataset);
    json_decref(replaced);
}

static void read_plan(char *path) {
    char *const words[] = {path, "--url", "http://127.0.0.1:1", NULL};
    struct plans plans;
    struct error err;
    plans_read(&plans, &run_options, words, &err);
    plans_fini(&plans);
}

void fuzz_one(struct span input) {
    char *path = fuzz_file("input.yaml", input);
    read_trace(path);
    read_dataset(path, 1);
    read_dataset(path, 3);
    read_plan(path);
}
