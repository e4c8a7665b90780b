/* The options of `run`, `phases`, `wait` and `monitor`. */
#include "base/memory.h"
#include "plan/plan.h"

enum { SWEEP = 1, PHASES = 2, RUN = SWEEP | PHASES, WAIT = 4, MONITOR = 8 };

static bool parse_one_of(const char *text, const char *one, const char *other, void *field,
                         struct error *err) {
    *(const char **)field = text;
    return !strcmp(text, one) || !strcmp(text, other) || fail(err, "give %s or %s", one, other);
}

static bool parse_api(const char *text, void *field, struct error *err) {
    *(const char **)field = text;
    return !strcmp(text, "completions") || !strcmp(text, "chat") || !strcmp(text, "triton") ||
           fail(err, "give completions, chat or triton");
}

static bool parse_window(const char *text, void *field, struct error *err) {
    return parse_one_of(text, "steady", "whole", field, err);
}

static bool parse_length_field(const char *text, void *field, struct error *err) {
    return parse_one_of(text, "max_tokens", "max_completion_tokens", field, err);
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

#define AT(field) offsetof(struct plan, field)

static const struct option rows[] = {
    {.help = "Server", .only_for = RUN | WAIT},
    {"url", "URL", parse_text, AT(url),
     .help = "Where the server listens, with or without /v1. Required."},
    {"model", "NAME", parse_text, AT(model),
     .help = "The model to ask for. Default: the only one listed."},
    {"api", "API", parse_api, AT(api),
     .help = "completions, chat or triton. Default: the first that generates."},
    {"engine", "NAME", parse_engine, AT(engine),
     .help = "The engine, if it is not to be recognised. openai sends the fewest extensions."},
    {"no-stream", NULL, parse_switch, AT(no_stream),
     .help = "Ask for whole replies. There is then no TTFT, TPOT or ITL."},
    {"header", "'K: V'", parse_texts, AT(headers),
     .help = "Add a request header; may be repeated. OPENAI_API_KEY is sent if set."},
    {"extra-body", "JSON", parse_json_object, AT(extra_body),
     .help = "Add fields to every request. A null removes one of ours."},
    {"length-field", "NAME", parse_length_field, AT(length_field),
     .help = "max_tokens or max_completion_tokens. Default: the first that works."},
    {"metrics-url", "URL,...", parse_texts, AT(metrics_urls), NULL,
     "The Prometheus page, or one a replica, or none. Default: the engine's own.", RUN},
    {"ca-file", "FILE", parse_text, AT(ca_file),
     .help = "Trust these PEM certificates, not the system's."},

    {.help = "Its life", .only_for = RUN | WAIT},
    {"ready-timeout", "TIME", parse_duration, AT(ready_timeout_ns),
     .help = "How long to wait for a first generation. Default: 60m if launched, else 10m."},
    {"stop-timeout", "TIME", parse_duration, AT(stop_timeout_ns), "20s", "From TERM to KILL.", RUN},
    {"stop-command", "SHELL", parse_text, AT(stop_command), NULL,
     "Run this first, to stop a container or a Slurm step.", RUN},
    {"keep-server", NULL, parse_switch, AT(keep_server), NULL,
     "Leave the launched server running after a run that ends by itself.", RUN},

    {.help = "Load (a comma list sweeps)", .only_for = SWEEP},
    {"concurrency", "N,...", parse_stream_list, AT(concurrency), NULL,
     "Streams that each send again at once. Default: 1, 2, 4 ... until throughput stops growing, "
     "256 at most.",
     SWEEP},
    {"batch", "N,...", parse_stream_list, AT(batch), NULL,
     "Requests sent together, in lock-step rounds.", SWEEP},
    {"rate", "N,...", parse_rate_list, AT(rate), NULL,
     "Requests a second, whatever the server does.", SWEEP},
    {"arrivals", "KIND", parse_arrivals, AT(arrival_shape), "poisson",
     "At a rate: poisson, constant or gamma:K.", SWEEP},
    {"max-concurrency", "N", parse_count, AT(max_concurrency), NULL,
     "At a rate: the most in flight. Waiting for a turn counts as latency.", SWEEP},

    {.help = "Length of each point", .only_for = SWEEP},
    {"requests", "N", parse_requests, AT(requests), NULL,
     "Requests to measure; 10x is ten a stream. Default: at least 10 s and 5x.", SWEEP},
    {"duration", "TIME", parse_duration, AT(duration_ns), NULL,
     "Measure the requests that start within this time.", SWEEP},
    {"rounds", "N", parse_count, AT(rounds), NULL, "Rounds of a batch to measure.", SWEEP},
    {"warmup", "N|TIME", parse_warmup, AT(warmup), NULL,
     "Requests (rounds of a batch) or time before measuring. Default: 2x.", SWEEP},
    {"window", "KIND", parse_window, AT(window), NULL,
     "steady keeps the load on around the window; whole includes ramp and drain. Default: steady; "
     "whole for a batch.",
     SWEEP},
    {"repeats", "N", parse_count, AT(repeats), "1", "Times to run the whole sweep.", SWEEP},

    {.help = "Work", .only_for = RUN},
    {"input-tokens", "N,...", parse_range_list, AT(input_tokens), "512",
     "Prompt length by the server's count, or a range such as 800-1024.", SWEEP},
    {"output-tokens", "N,...", parse_range_list, AT(output_tokens), "128",
     "Reply length, or a range.", SWEEP},
    {"lengths", "IN:OUT,...", parse_lengths_list, AT(lengths), NULL,
     "Pairs of lengths, in place of every input with every output.", SWEEP},
    {"input-tokens", "N,...", parse_length_list, AT(input_tokens), NULL,
     "Prompt lengths. Default: six, doubling up to 4096 or the context limit.", PHASES},
    {"batch", "N,...", parse_stream_list, AT(batch), NULL,
     "Batch sizes to decode, besides 1. Default: 4, 16 and 64, while they run together.", PHASES},
    {"output-tokens", "N", parse_decode_length, AT(output_tokens), NULL,
     "Reply length when decoding. Default: 64, and more where a batch needs it to overlap.",
     PHASES},
    {"rounds", "N", parse_count, AT(rounds), NULL,
     "The fewest rounds of each point. Default: 5 for prefill and 3 for decode.", PHASES},
    {"seed", "N", parse_whole_number, AT(seed), "0", "Fixes lengths and arrival times.", RUN},
    {"salt", "TEXT", parse_text, AT(salt), NULL,
     "Fixes the prompts' text. Default: a new one, so that caches are cold.", RUN},

    {.help = "Energy", .only_for = RUN | MONITOR},
    {"power", "SOURCES", parse_power, AT(power), "auto",
     .help = "none, or a list of auto (local GPUs), nvml, amd, rapl and dcgm=URL."},
    {"gpus", "LIST", parse_text, AT(gpus),
     .help = "The GPUs to charge: indices, UUIDs, HOST:INDEX or all. Default: those in use."},
    {"power-interval", "TIME", parse_duration, AT(power_interval_ns), "100ms",
     .help = "Between samples, from 10ms to 2s."},
    {"gpu-hour-price", "PRICE", parse_price, AT(gpu_hour_price), NULL,
     "Gives the cost of a million tokens.", SWEEP},
    {"gpu-count", "N", parse_count, AT(gpu_count), NULL,
     "For cost and figures per GPU. Default: as many as are charged.", SWEEP},

    {.help = "Limits", .only_for = RUN | WAIT},
    {"connect-timeout", "TIME", parse_duration, AT(connect_timeout_ns), .fallback = "30s",
     .help = "For opening a connection."},
    {"timeout", "TIME", parse_duration, AT(timeout_ns), "1h", "For a whole request.", RUN},
    {"idle-timeout", "TIME", parse_duration, AT(idle_timeout_ns), "2m",
     "For silence after a reply's first output.", RUN},
    {"max-error-rate", "SHARE", parse_share, AT(max_error_rate), "0",
     "The share of failures above which a point is invalid.", RUN},

    {.help = "Output"},
    {"out", "DIR", parse_text, AT(out), NULL,
     "The run folder. Default: a new dated one under runs/.", RUN | MONITOR},
    {"json", NULL, parse_switch, AT(json), .help = "Print the result as JSON."},
};

const struct option_table run_options = {"run", SWEEP, rows, COUNT_OF(rows), NULL};
const struct option_table phases_options = {"phases", PHASES, rows, COUNT_OF(rows), NULL};
const struct option_table wait_options = {"wait", WAIT, rows, COUNT_OF(rows), NULL};
const struct option_table monitor_options = {"monitor", MONITOR, rows, COUNT_OF(rows), NULL};
