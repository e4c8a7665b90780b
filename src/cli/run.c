#include "cli/command.h"
#include "report/console.h"
#include "report/terminal.h"
#include "run/sweep.h"

static int report(const struct run *run, int status) {
    if (run->saved)
        console_say("the run is in %s", run->folder.path);
    if (run->plan->json && run->result.server)
        return command_print_json(result_to_json(&run->result), status);
    struct buf text = {0};
    if (run->result.point_count) {
        console_say("%s", "");
        terminal_write_result(&run->result, &text);
    }
    return command_print(&text, status);
}

int command_run_program(const struct plan *plan, const struct run_program *program) {
    struct run run;
    struct error err;
    bool ok = run_execute(&run, plan, program, &err);
    int status = report(&run, result_is_invalid(&run.result) ? EXIT_NO_MEASUREMENT : EXIT_GOOD);
    if (!ok)
        status = command_fail(&err, run.target.waiter.signal);
    run_fini(&run);
    return status;
}

static int execute(const struct plan *plan) { return command_run_program(plan, &sweep_program); }

static int run_main(char *const *words) { return command_with_plan(&run_command, words, execute); }

const struct command run_command = {
    &run_options,
    "--url URL [flags] [-- SERVER COMMAND]",
    "Measure a server, launching and stopping it if a command is given.",
    "  llmdyno run --url http://127.0.0.1:8000\n"
    "  llmdyno run --url http://127.0.0.1:8000 --rate 5,10 --duration 60s --lengths 1024:256\n"
    "  llmdyno run --url http://127.0.0.1:8080 --concurrency 1,4,16 \\\n"
    "      -- llama-server -m model.gguf -np 16 -c 16384\n",
    run_main,
};
