/* The options of every command that works from a plan. */
#include "base/memory.h"
#include "plan/plan.h"

enum {
    SWEEP = 1,
    PHASES = 2,
    RUN = SWEEP | PHASES,
    WAIT = 4,
    MONITOR = 8,
    BASELINE = 16,
    COMPARE = 32,
    REPORT = 64,
    GATE = SWEEP | COMPARE,
};

/* `choices` reads "a, b or c". */
static bool parse_one_of(const char *text, const char *choices, void *field, struct error *err) {
    *(const char **)field = text;
    for (struct span rest = span_of(choices), choice; span_split(&rest, ", ", &choice);)
        if (choice.len && !span_is(choice, "or") && span_is(choice, text))
            return true;
    return fail(err, "give %s", choices);
}

#define CHOICE_PARSER(name, choices)                                     \
    static bool name(const char *text, void *field, struct error *err) { \
        return parse_one_of(text, choices, field, err);                  \
    }

CHOICE_PARSER(parse_api, "completions, chat, embeddings or triton")
CHOICE_PARSER(parse_trace_unit, "s, ms, us or ns")
CHOICE_PARSER(parse_window, "steady or whole")
CHOICE_PARSER(parse_length_field, "max_tokens or max_completion_tokens")
CHOICE_PARSER(parse_gate_format, "table, markdown, junit or json")
CHOICE_PARSER(parse_report_format, "table, json, csv, markdown, html, vllm or megatron")

static bool parse_find_max(const char *text, void *field, struct error *err) {
    *(const char **)field = text;
    return !strcmp(text, "true") || parse_one_of(text, "concurrency or rate", field, err);
}

static bool parse_word(const char *text, void *field, struct error *err) {
    *(const char **)field = text;
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz");
    return (length && length < 32 && !text[length]) || fail(err, "give one word, in lower case");
}

static bool parse_at_most_1000(const char *text, void *field, struct error *err) {
    return (parse_count(text, field, err) && *(int64_t *)field <= 1000) ||
           fail(err, "give a whole number from 1 to 1000");
}

static bool parse_workers(const char *text, void *field, struct error *err) {
    return (parse_count(text, field, err) && *(int64_t *)field <= 256) ||
           fail(err, "give a whole number from 1 to 256");
}

/* A comma may also be part of a query. */
static bool parse_urls(const char *text, void *field, struct error *err) {
    struct text_list *urls = field;
    const char *checked;
    if (!parse_text(text, &checked, err))
        return false;
    for (const char *next; text; text = next ? next + 1 : NULL) {
        next = strcasestr(text, ",http");
        APPEND(urls->items, urls->count) =
            span_copy(span_trim(next ? (struct span){text, (size_t)(next - text)} : span_of(text)));
    }
    return urls->count <= 1000 || fail(err, "give 1000 at most");
}

static bool parse_small_count(const char *text, void *field, struct error *err) {
    return (parse_count(text, field, err) && *(int64_t *)field <= MAX_STREAMS) ||
           fail(err, "give a whole number from 1 to %d", MAX_STREAMS);
}

static bool parse_engine(const char *text, void *field, struct error *err) {
    const struct engine **engine = field;
    *engine = engine_named(text);
    if (*engine)
        return true;
    struct buf names = {0};
    for (size_t i = 0; i < engine_count; i++)
        if (engine_named(engines[i].name) == &engines[i])
            buf_printf(&names, "%s%s", i ? ", " : "", engines[i].name);
    error_set(err, ERROR_INPUT, "give one of %s", buf_text(&names));
    buf_fini(&names);
    return false;
}

static bool parse_length_list(const char *text, void *field, struct error *err) {
    return (!strchr(text, '-') || fail(err, "give lengths, not ranges, such as 512,2048")) &&
           parse_range_list(text, field, err);
}

static bool parse_decode_length(const char *text, void *field, struct error *err) {
    return (!strpbrk(text, ",-") && parse_range_list(text, field, err) &&
            ((struct range_list *)field)->items[0].min >= 8) ||
           fail(err, "give one length, of 8 or more");
}

static bool parse_one_pair(const char *text, void *field, struct error *err) {
    return (!strpbrk(text, ",-") || fail(err, "give one pair, such as 1024:2048")) &&
           parse_lengths_list(text, field, err);
}

#define AT(field) offsetof(struct plan, field)

static const struct option rows[] = {
    {.help = "Plan", .only_for = SWEEP},
    {"case", "NAME,...", parse_texts, AT(picked_cases),
     .help = "The cases of the plan file to run. Default: all, in turn."},
    {"vary", "NAME=A,B", parse_assignments, AT(variations),
     .help = "Run again with each value for ${NAME}; may be repeated."},
    {"dry-run", NULL, parse_switch, AT(dry_run),
     .help = "Check what needs no server, and print the points."},

    {.help = "Server", .only_for = RUN | WAIT},
    {"url", "URL", parse_urls, AT(server.urls),
     .help = "Where the server listens, with or without /v1. Required. Several share the load as "
             "replicas."},
    {"model", "NAME", parse_text, AT(server.model),
     .help = "The model to ask for. Default: the only one listed."},
    {"api", "API", parse_api, AT(server.api),
     .help = "completions, chat, embeddings or triton. Default: the first that generates."},
    {"engine", "NAME", parse_engine, AT(server.engine),
     .help = "The engine, if it is not to be recognised. openai sends the fewest extensions."},
    {"no-stream", NULL, parse_switch, AT(server.no_stream),
     .help = "Ask for whole replies. There is then no TTFT, TPOT or ITL."},
    {"header", "'K: V'", parse_texts, AT(server.headers),
     .help = "Add a request header; may be repeated. OPENAI_API_KEY is sent if set."},
    {"extra-body", "JSON", parse_json_object, AT(server.extra_body),
     .help = "Add fields to every request. A null removes one of ours."},
    {"length-field", "NAME", parse_length_field, AT(server.length_field),
     .help = "max_tokens or max_completion_tokens. Default: the first that works."},
    {"context-tokens", "N", parse_count, AT(server.context_tokens), NULL,
     "The context limit, for a server that does not say.", RUN},
    {"metrics-url", "URL,...", parse_texts, AT(server.metrics_urls), NULL,
     "The Prometheus page, or one a replica, or none. Default: the engine's own.", RUN},
    {"ca-file", "FILE", parse_path, AT(server.ca_file),
     .help = "Trust these PEM certificates, not the system's."},

    {.help = "Its life", .only_for = RUN | WAIT},
    {"ready-timeout", "TIME", parse_duration, AT(server.ready_timeout_ns),
     .help = "How long to wait for a first generation. Default: 60m if launched, else 10m."},
    {"env", "NAME=VALUE", parse_assignments, AT(launch.environment), NULL,
     "Add to the launched server's environment; may be repeated.", RUN},
    {"relaunch", NULL, parse_switch, AT(launch.relaunch), NULL,
     "Start the server afresh for each repeat.", SWEEP},
    {"stop-timeout", "TIME", parse_duration, AT(launch.stop_timeout_ns), "20s",
     "From TERM to KILL.", RUN},
    {"stop-command", "SHELL", parse_text, AT(launch.stop_command), NULL,
     "Run this first, to stop a container or a Slurm step.", RUN},
    {"keep-server", NULL, parse_switch, AT(launch.keep_server), NULL,
     "Leave the launched server running after a run that ends by itself.", RUN},

    {.help = "Load (a comma list sweeps)", .only_for = SWEEP},
    {"concurrency", "N,...", parse_stream_list, AT(load.concurrency), NULL,
     "Streams that each send again at once. Default: 1, 2, 4 ... until throughput stops growing, "
     "256 at most.",
     SWEEP},
    {"batch", "N,...", parse_stream_list, AT(load.batch), NULL,
     "Requests sent together, in lock-step rounds.", SWEEP},
    {"rate", "N,...", parse_rate_list, AT(load.rate), NULL,
     "Requests a second, whatever the server does.", SWEEP},
    {"arrivals", "KIND", parse_arrivals, AT(load.arrival_shape), "poisson",
     "At a rate: poisson, constant or gamma:K.", SWEEP},
    {"exact-rate", NULL, parse_switch, AT(load.exact_rate),
     .help = "Scale the gaps so that chance does not move the rate that is offered."},
    {"max-concurrency", "N", parse_count, AT(load.max_concurrency), NULL,
     "At a rate: the most in flight. Waiting for a turn counts as latency.", SWEEP},
    {"trace", "FILE", parse_path, AT(workload.trace),
     .help =
         "Replay a Mooncake, Bailian, GuideLLM, Azure or BurstGPT trace at its times and lengths."},
    {"trace-unit", "UNIT", parse_trace_unit, AT(workload.trace_unit),
     .help = "Of its times: s, ms, us or ns. Default: its format's."},
    {"speed", "N,...", parse_speed_list, AT(load.speed), "1",
     .help = "Replay it this many times as fast."},
    {"trace-from", "TIME", parse_offset, AT(workload.trace_from_ns),
     .help = "Leave out the rows before this, counted from the first."},
    {"trace-to", "TIME", parse_duration, AT(workload.trace_to_ns),
     .help = "Leave out the rows from this on."},
    {"block-tokens", "N", parse_small_count, AT(workload.block_tokens),
     .help = "The tokens that each of its hash_ids stands for. Default: 512, or 16 for Bailian."},

    {.help = "Length of each point", .only_for = SWEEP},
    {"requests", "N", parse_requests, AT(load.requests), NULL,
     "Requests to measure; 10x is ten a stream. Default: at least 10 s and 5x.", SWEEP},
    {"duration", "TIME", parse_duration, AT(load.duration_ns), NULL,
     "Measure the requests that start within this time.", SWEEP},
    {"rounds", "N", parse_count, AT(load.rounds), NULL, "Rounds of a batch to measure.", SWEEP},
    {"warmup", "N|TIME", parse_warmup, AT(load.warmup), NULL,
     "Requests (rounds of a batch) or time before measuring. Default: 2x, or at a rate two "
     "requests' time.",
     SWEEP},
    {"warmup-batch", "N", parse_small_count, AT(load.warmup_batch),
     .help = "The least size of a warm-up batch, so that it reaches every replica."},
    {"window", "KIND", parse_window, AT(load.window), NULL,
     "steady keeps the load on around the window; whole includes ramp and drain. Default: steady; "
     "whole for a batch or a trace.",
     SWEEP},
    {"repeats", "N", parse_count, AT(load.repeats), "1", "Times to run the whole sweep.", SWEEP},

    {.help = "Work", .only_for = RUN},
    {"input-tokens", "N,...", parse_range_list, AT(workload.input_tokens), "512",
     "Prompt length by the server's count, or a range such as 800-1024.", SWEEP},
    {"output-tokens", "N,...", parse_range_list, AT(workload.output_tokens), "128",
     "Reply length, or a range.", SWEEP},
    {"lengths", "IN:OUT,...", parse_lengths_list, AT(workload.lengths), NULL,
     "Pairs of lengths, in place of every input with every output.", SWEEP},
    {"input-tokens", "N,...", parse_length_list, AT(workload.input_tokens), NULL,
     "Prompt lengths. Default: six, doubling up to 4096 or the context limit.", PHASES},
    {"batch", "N,...", parse_stream_list, AT(load.batch), NULL,
     "Batch sizes to decode, besides 1. Default: 4, 16 and 64, while they run together.", PHASES},
    {"output-tokens", "N", parse_decode_length, AT(workload.output_tokens), NULL,
     "Reply length when decoding. Default: 64, and more where a batch needs it to overlap.",
     PHASES},
    {"rounds", "N", parse_count, AT(load.rounds), NULL,
     "The fewest rounds of each point. Default: 5 for prefill and 3 for decode.", PHASES},
    {"template-on-top", NULL, parse_switch, AT(workload.template_on_top), NULL,
     "Do not count the chat template in --input-tokens.", SWEEP},
    {"dataset", "FILE", parse_path, AT(workload.dataset), NULL,
     "Real prompts: JSONL, ShareGPT, an OpenAI batch file, CSV or a prompt a line. They keep their "
     "own lengths unless those are given.",
     SWEEP},
    {"no-salt", NULL, parse_switch, AT(workload.no_salt), NULL,
     "Send them untouched, although a cache may then hold them.", SWEEP},
    {"shuffle", NULL, parse_switch, AT(workload.shuffle), NULL,
     "Send them in an order that --seed fixes.", SWEEP},
    {"longest-row", "IN:TOTAL", parse_one_pair, AT(workload.longest_row), NULL,
     "Leave out rows whose prompt, or prompt and reply, are longer.", SWEEP},
    {"dataset-mib", "N", parse_small_count, AT(workload.dataset_mib), "128",
     "Stop reading once the prompts take this much memory.", SWEEP},
    {"repeat-word", "WORD", parse_word, AT(workload.repeat_word), NULL,
     "Make every prompt this word, --input-tokens times, as Megatron-LM's test does.", SWEEP},
    {"shared-prefix", "N", parse_small_count, AT(workload.shared_prefix_tokens), NULL,
     "The first N tokens of a prompt are those of its group.", SWEEP},
    {"prefix-groups", "N", parse_small_count, AT(workload.prefix_groups), "1",
     "Different prefixes, used in turn.", SWEEP},
    {"turns", "N", parse_at_most_1000, AT(workload.turns), "1",
     "Requests in a conversation, which carries the server's replies forward.", SWEEP},
    {"think-time", "TIME", parse_cost, AT(workload.think_ns), NULL,
     "From a reply to that user's next request.", SWEEP},
    {"inputs", "N", parse_at_most_1000, AT(workload.inputs), "1",
     "Texts in each request for embeddings.", SWEEP},
    {"seed", "N", parse_whole_number, AT(workload.seed), "0", "Fixes lengths and arrival times.",
     SWEEP},
    {"salt", "TEXT", parse_text, AT(workload.salt), NULL,
     "Fixes the prompts' text. Default: a new one, so that caches are cold.", RUN},

    {.help = "Targets", .only_for = SWEEP | REPORT},
    {"slo", "LIMITS", parse_slo, AT(rules.slo),
     .help = "Gives attainment and goodput: any of ttft, tpot, gap and e2e, such as "
             "ttft=500ms,tpot=50ms."},
    {"find-max", "[concurrency|rate]", parse_find_max, AT(load.find_max), NULL,
     "Search for the highest load that meets the SLO. --concurrency or --rate LOW,HIGH bounds it.",
     SWEEP},
    {"attainment", "SHARE", parse_share, AT(rules.attainment), "95%",
     .help = "The share of requests that must meet it."},

    {.help = "Gate", .only_for = GATE | BASELINE},
    {"baseline", "FILE", parse_path, AT(gate.baseline), NULL,
     "Compare with this baseline or run, and measure doubtful points again.", SWEEP},
    {"platform", "NAME", parse_text, AT(gate.platform),
     .help = "Which of a baseline's platforms. Default: from the hardware, such as h100."},
    {"gate", "METRIC,...", parse_text, AT(gate.gated), NULL,
     "What to gate. Default: throughput,e2e,ttft,tpot,energy, where the baseline has them.", GATE},
    {"tolerance", "SHARES", parse_text, AT(gate.tolerance), NULL,
     "How much worse passes, such as 5% or 5%,ttft=20%. Default: 10%.", GATE},
    {"max-gain", "SHARE", parse_text, AT(gate.max_gain), NULL,
     "Fail an improvement above this, so that the baseline is kept fresh.", GATE},
    {"allow-different", "FIELD,...", parse_text, AT(gate.allow_different), NULL,
     "Compare although these differ, such as model, hardware or points.", GATE},
    {"max-repeats", "N", parse_at_most_1000, AT(gate.max_repeats), NULL,
     "The most for a doubtful point. Default: four times --repeats.", SWEEP},
    {"case", "NAME,...", parse_texts, AT(picked_cases), NULL, "Compare only these cases.", COMPARE},
    {"config", "FILE", parse_path, AT(megatron_config), NULL,
     "Megatron's model_config.yaml, for its metrics and tolerances. Default: the one beside its "
     "baseline.",
     COMPARE},
    {"force", NULL, parse_switch, AT(force), NULL, "Record a run of fewer than three repeats.",
     BASELINE},

    {.help = "Energy", .only_for = RUN | MONITOR},
    {"power", "SOURCES", parse_power, AT(power.sources), "auto",
     .help = "none, or a list of auto (local GPUs), nvml, amd, rapl and dcgm=URL."},
    {"gpus", "LIST", parse_text, AT(power.gpus),
     .help = "The GPUs to charge: indices, UUIDs, HOST:INDEX or all. Default: those in use."},
    {"power-interval", "TIME", parse_duration, AT(power.interval_ns), "100ms",
     .help = "Between samples, from 10ms to 2s."},
    {"gpu-hour-price", "PRICE", parse_price, AT(rules.gpu_hour_price), NULL,
     "Gives the cost of a million tokens.", SWEEP},
    {"gpu-count", "N", parse_count, AT(rules.gpu_count), NULL,
     "For cost and figures per GPU. Default: as many as are charged.", SWEEP},

    {.help = "Client", .only_for = RUN},
    {"workers", "N", parse_workers, AT(load.workers), NULL,
     "Measuring threads. Default: as many as the load needs, leaving room for a local server.",
     SWEEP},
    {"rank-timeout", "TIME", parse_duration, AT(rank_timeout_ns), "10m",
     "Under MPI: how long rank 0 waits for another, such as one that is still draining.", SWEEP},
    {"alone", NULL, parse_switch, AT(alone),
     .help = "Under mpirun or srun: no other rank runs llmdyno."},

    {.help = "Limits", .only_for = RUN | WAIT},
    {"connect-timeout", "TIME", parse_duration, AT(server.connect_timeout_ns), .fallback = "30s",
     .help = "For opening a connection."},
    {"timeout", "TIME", parse_duration, AT(server.timeout_ns), "1h", "For a whole request.", RUN},
    {"idle-timeout", "TIME", parse_duration, AT(server.idle_timeout_ns), "2m",
     "For silence after a reply's first output.", RUN},
    {"max-error-rate", "SHARE", parse_share, AT(rules.max_error_rate), "0",
     "The share of failures above which a point is invalid.", RUN},

    {.help = "Output", .only_for = RUN | WAIT | MONITOR | COMPARE | REPORT},
    {"out", "DIR", parse_text, AT(out), NULL,
     "The run folder. Default: a new dated one under runs/.", RUN | MONITOR},
    {"resume", "DIR", parse_text, AT(resume), NULL,
     "Go on with an unfinished run, from its first unfinished point. It needs no other flag.",
     SWEEP},
    {"format", "KIND", parse_gate_format, AT(format), NULL,
     "Print only the comparison with the baseline, as table, markdown, junit or json.", GATE},
    {"format", "KIND", parse_report_format, AT(format), NULL,
     "table, json, csv, markdown, html, vllm or megatron. Default: table.", REPORT},
    {"json", NULL, parse_switch, AT(json), .help = "Print the result as JSON."},
};

#define TABLE(name, bit) name, bit, .rows = rows, .count = COUNT_OF(rows)

const struct option_table run_options = {TABLE("run", SWEEP), "a plan file", 0, 1};
const struct option_table phases_options = {TABLE("phases", PHASES)};
const struct option_table wait_options = {TABLE("wait", WAIT)};
const struct option_table monitor_options = {TABLE("monitor", MONITOR)};
const struct option_table baseline_options = {TABLE("baseline", BASELINE), "a run and a file", 2,
                                              2};
const struct option_table compare_options = {TABLE("compare", COMPARE), "a baseline and a run", 2,
                                             2};
const struct option_table report_options = {TABLE("report", REPORT), "a run folder", 1, 64};
