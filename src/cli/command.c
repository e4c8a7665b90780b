#include "cli/command.h"

#include <errno.h>
#include <unistd.h>

#include "base/console.h"
#include "base/files.h"
#include "base/json.h"
#include "compat/megatron_config.h"
#include "gate/comparison.h"
#include "plan/combinations.h"
#include "report/table.h"

enum { HELP_COLUMN = 28, MOST_FLAGS_IN_FULL = 20 };

int command_fail(const struct error *err, int signal) {
    console_say("llmdyno: %s", err->message);
    if (signal)
        return EXIT_SIGNAL_BASE + signal;
    return err->kind == ERROR_INPUT ? EXIT_BAD_INPUT : EXIT_NO_MEASUREMENT;
}

int command_explain_gate(const struct comparison *comparison) {
    for (size_t i = 0; i < comparison->entries[ENTRY_ERROR].count; i++) {
        const struct comparison_entry *error = &comparison->entries[ENTRY_ERROR].items[i];
        const char *name = error->case_name;
        console_say("llmdyno: %s%s%s", name ? name : "", name ? ": " : "", error->message);
    }
    static const int statuses[] = {[VERDICT_INCONCLUSIVE] = EXIT_INCONCLUSIVE,
                                   [VERDICT_REGRESSED] = EXIT_REGRESSION,
                                   [VERDICT_INVALID] = EXIT_NO_MEASUREMENT,
                                   [VERDICT_REFUSED] = EXIT_BAD_INPUT};
    return statuses[comparison->verdict];
}

int command_graver(int status, int other) {
    static const int order[] = {EXIT_GOOD, EXIT_INCONCLUSIVE, EXIT_REGRESSION, EXIT_NO_MEASUREMENT,
                                EXIT_BAD_INPUT};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        if (status == order[i] || other == order[i])
            return status == order[i] ? other : status;
    return status;
}

int command_print(struct buf *text, int status) {
    /* A reader that closes the pipe early, such as head, is not a failure. */
    if (!files_write_all(STDOUT_FILENO, buf_span(text)) && errno != EPIPE) {
        console_say("llmdyno: cannot write to standard output: %s", strerror(errno));
        status = status ? status : EXIT_NO_MEASUREMENT;
    }
    buf_fini(text);
    return status;
}

int command_print_json(json_t *json, int status) {
    struct buf text = {0};
    json_add_document(&text, json);
    return command_print(&text, status);
}

char *command_describe_option(const struct option_table *table, const struct option *option) {
    struct buf text = {0};
    const char *own = table == &ab_options     ? option->ab_help
                      : table == &tune_options ? option->tune_help
                                               : NULL;
    value_add_with_names(option->type, own ? own : option->help, &text);
    if (option->fallback)
        buf_printf(&text, " Default: %s.", option->fallback);
    return buf_text(&text);
}

static void add_two_columns(const char *left, const char *right, struct buf *out) {
    char *lead = format_text("%-*s  ", HELP_COLUMN - 2, left);
    write_paragraph(out, lead, HELP_COLUMN, right);
    free(lead);
}

static void add_option(const struct option_table *table, const struct option *option,
                       bool as_markdown, struct buf *out) {
    char *flag = format_text("%s--%s%s%s", as_markdown ? "" : "  ", option->name,
                             option->value ? " " : "", option->value ? option->value : "");
    char *help = command_describe_option(table, option);
    if (as_markdown)
        buf_printf(out, "- `%s`: %s\n", flag, help);
    else
        add_two_columns(flag, help, out);
    free(flag);
    free(help);
}

static void add_options(const struct option_table *table, bool as_markdown, struct buf *out) {
    for (const struct option *row = NULL; (row = options_next(table, row));) {
        if (row->name)
            add_option(table, row, as_markdown, out);
        else
            buf_printf(out, as_markdown ? "\n### %s\n\n" : "\n%s:\n", row->help);
    }
}

static size_t count_flags(const struct option_table *table) {
    size_t count = 0;
    for (const struct option *row = NULL; (row = options_next(table, row));)
        count += row->name != NULL;
    return count;
}

static void add_names_by_group(const struct option_table *table, struct buf *out) {
    buf_add_text(out, "\n");
    for (const struct option *row = options_next(table, NULL); row;) {
        const char *heading = row->name ? "Flags" : row->help;
        struct buf names = {0};
        for (row = row->name ? row : options_next(table, row); row && row->name;
             row = options_next(table, row))
            buf_printf(&names, "%s--%s", names.len ? " " : "", row->name);
        add_two_columns(heading, buf_text(&names), out);
        buf_fini(&names);
    }
    buf_printf(out, "\nllmdyno %s --help explains every flag.\n", table->command);
}

static void add_common_flags(const struct command *command, struct buf *out) {
    const struct option_table *table = command->options;
    buf_add_text(out, "\nThe flags that most runs need:\n");
    for (const struct common_flag *flag = command->common_flags; flag->name; flag++) {
        const struct option *row = options_find(table, span_of(flag->name), NULL);
        char *left =
            format_text("  --%s %s", row->name, row->value && *row->value != '[' ? row->value : "");
        add_two_columns(left, flag->help, out);
        free(left);
    }
    buf_printf(out, "\nllmdyno %s --help explains all %zu flags.\n", table->command,
               count_flags(table));
}

int command_print_help(const struct command *command, const struct arguments *arguments) {
    const struct option_table *table = command->options;
    struct buf help = {0};
    buf_printf(&help, "Examples:\n%s\nUsage: llmdyno %s %s\n", command->examples, table->command,
               command->usage);
    write_paragraph(&help, "", 0, command->summary);
    if (arguments->wants_all_help || count_flags(table) <= MOST_FLAGS_IN_FULL)
        add_options(table, false, &help);
    else if (command->common_flags)
        add_common_flags(command, &help);
    else
        add_names_by_group(table, &help);
    return command_print(&help, EXIT_GOOD);
}

void command_add_reference(const struct command *command, struct buf *markdown) {
    const char *name = command->options->command;
    buf_printf(markdown, "\n## llmdyno %s\n\n`llmdyno %s %s`\n\n%s\n", name, name, command->usage,
               command->summary);
    add_options(command->options, true, markdown);
}

static void say_what_is_replaced(const struct settings *flags) {
    for (const struct setting *flag = flags->items; flag < flags->items + flags->count; flag++) {
        const struct setting *last = combinations_replacement(flags, flag);
        if (last)
            console_say("--%s is given twice, so %s replaces %s", flag->option->name, last->text,
                        flag->text);
    }
}

int command_with_plans(const struct command *command, char *const *words,
                       int (*execute)(struct plans *plans)) {
    struct plans plans;
    struct error err;
    bool ok = plans_init(&plans, command->options, words, &megatron_config, &err);
    if (ok)
        say_what_is_replaced(&plans.arguments.settings);
    int status;
    if (!ok)
        status = command_fail(&err, 0);
    else if (plans.arguments.wants_help)
        status = command_print_help(command, &plans.arguments);
    else
        status = execute(&plans);
    plans_fini(&plans);
    return status;
}

int command_with_settings(const struct command *command, char *const *words, void *settings,
                          int (*execute)(const void *settings, const char *operand)) {
    const struct option_table *table = command->options;
    struct arguments arguments;
    struct error err;
    bool ok = options_scan(table, words, &arguments, &err) &&
              combinations_check_replaced(&arguments.settings, &err) &&
              options_apply(table, &arguments.settings, settings, &err) &&
              (!arguments.rest ||
               fail(&err, "%s runs no command; leave out what follows --", table->command));
    const char *operand = arguments.operands.count ? arguments.operands.items[0] : NULL;
    arguments_fini(&arguments);
    if (!ok)
        return command_fail(&err, 0);
    return arguments.wants_help ? command_print_help(command, &arguments)
                                : execute(settings, operand);
}
