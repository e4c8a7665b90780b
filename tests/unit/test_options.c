/* What follows from an option's row, tried on a made-up table. */
#include <malloc.h>

#include "base/json.h"
#include "plan/plan.h"
#include "run/resume_check.h"

#include "unit.h"

#define AT(field) offsetof(struct plan, field)

static const struct option rows[] = {
    {.help = "Made up"},
    {"long-pause", "TIME", &duration_type, AT(workload.max_pause_ns), .fallback = "2s",
     .help = "Says nothing."},
    {"sizes", "N,...", &streams_type, AT(load.batch), .help = "Has a type that cannot print."},
    {"colour", "NAME", &text_type, AT(format),
     .traits = NOT_COMPARED | RESUMES_FREELY | NOT_REPEATED, .help = "Opts out."},
    {"allow-different", "FIELD", &text_type, AT(gate.allow_different), .traits = NOT_COMPARED,
     .help = "As in a run."},
};

static const struct option_table table = {"made-up", .rows = rows, .count = COUNT_OF(rows)};

static struct plan plan_of(const char *flag) {
    struct arguments arguments;
    struct error err;
    assert_true(options_scan(&table, (char *[]){(char *)flag, NULL}, &arguments, &err));
    struct plan plan = {.table = &table, .settings = arguments.settings};
    assert_true(plan_complete(&plan, &err));
    return plan;
}

static void assert_fingerprint_has(const char *flag, const char *key, const char *value) {
    struct plan plan = plan_of(flag);
    json_t *fingerprint = plan_fingerprint(&plan);
    if (value)
        assert_true(json_is_text(json_at(fingerprint, key), value));
    else
        assert_null(json_at(fingerprint, key));
    json_decref(fingerprint);
    plan_fini(&plan);
}

TEST(a_silent_row_is_in_the_fingerprint_unless_it_has_its_default) {
    assert_fingerprint_has("--long-pause=1500ms", "long_pause", "1.5s");
    assert_fingerprint_has("--long-pause=2000ms", "long_pause", NULL);
    assert_fingerprint_has(NULL, "long_pause", NULL);
    assert_fingerprint_has("--sizes=1,2", "sizes", "1,2");
    assert_fingerprint_has("--colour=red", "colour", NULL);
}

static bool may_resume_with(const char *flag, struct error *err) {
    struct plan before = plan_of(NULL), after = plan_of(flag);
    json_t *saved = plan_to_json(&before), *now = plan_to_json(&after);
    bool ok = resume_check_flags(&table, saved, now, err);
    json_decref(saved);
    json_decref(now);
    plan_fini(&before);
    plan_fini(&after);
    return ok;
}

TEST(a_silent_row_may_not_change_on_a_resume) {
    struct error err;
    assert_true(may_resume_with("--colour=red", &err));
    assert_false(may_resume_with("--long-pause=3s", &err));
    assert_non_null(strstr(err.message, "--long-pause was 2s and is now 3s"));
}

static bool is_accepted(const char *flag) {
    struct plan plan = plan_of(flag);
    bool ok = plan_check_allow_different(&plan, &(struct error){0});
    plan_fini(&plan);
    return ok;
}

TEST(a_silent_row_can_be_allowed_to_differ) {
    assert_true(is_accepted("--allow-different=long_pause,hardware"));
    assert_false(is_accepted("--allow-different=colour"));
}

static void assert_repeated_as(const char *flag, const char *expected) {
    struct plan plan = plan_of(flag);
    struct buf line = {0};
    plan_add_command_line(&plan, "URL", &line);
    assert_string_equal(buf_text(&line), expected);
    buf_fini(&line);
    plan_fini(&plan);
}

TEST(a_silent_row_is_in_the_repeated_command_line) {
    assert_repeated_as("--long-pause=3s", "llmdyno made-up --url URL --long-pause 3s");
    assert_repeated_as("--colour=red", "llmdyno made-up --url URL");
}

static void assert_are_options(const char *names) {
    for (struct span rest = span_of(names ? names : ""), name;
         names && span_split(&rest, " ", &name);)
        if (!options_find(&run_options, name, NULL))
            fail_msg("a row names %.*s, which is no option", (int)name.len, name.at);
}

TEST(rows_name_only_options_that_exist) {
    for (const struct option *row = NULL; (row = options_next(&run_options, row));) {
        assert_are_options(row->excludes);
        assert_are_options(row->needs);
        assert_are_options(row->displaced_by);
        assert_are_options(row->default_unless);
    }
}

TEST(an_array_of_any_size_can_be_appended_to) {
    for (size_t size = 1; size < 70; size++) {
        struct number_list list = {alloc_zeroed(size, sizeof(double)), size};
        list.items[size - 1] = 1;
        APPEND(list.items, list.count) = 2;
        assert_true(malloc_usable_size(list.items) >= (size + 1) * sizeof(double));
        assert_true(list.items[size - 1] == 1 && list.items[size] == 2);
        free(list.items);
    }
}

RUN_TESTS(CASE(a_silent_row_is_in_the_fingerprint_unless_it_has_its_default),
          CASE(a_silent_row_may_not_change_on_a_resume),
          CASE(a_silent_row_can_be_allowed_to_differ),
          CASE(a_silent_row_is_in_the_repeated_command_line),
          CASE(rows_name_only_options_that_exist), CASE(an_array_of_any_size_can_be_appended_to))
