#include "compat/vllm_flags.h"

#include "base/secrets.h"

#define AT(field) offsetof(struct vllm_flags, field)
#define SAMPLING(name) \
    { name, "N", parse_text, AT(passed_on), .help = "Sent with each request." }
#define UNNEEDED(name, value)                                                                  \
    {                                                                                          \
        name, value, (value) != NULL ? parse_text : parse_switch,                              \
            (value) != NULL ? AT(passed_on) : AT(ignored), .help = "Accepted, and not needed." \
    }

static const struct option rows[] = {
    {.help = "Server"},
    {"backend", "NAME", parse_text, AT(backend), "openai",
     .help = "openai, vllm, sglang, openai-chat or openai-embeddings."},
    {"base-url", "URL", parse_text, AT(base_url), .help = "In place of --host and --port."},
    {"host", "HOST", parse_text, AT(host), "127.0.0.1", .help = "The server's host."},
    {"port", "N", parse_port, AT(port), "8000", .help = "Its port."},
    {"endpoint", "PATH", parse_text, AT(endpoint), .help = "The route. Default: the backend's."},
    {"model", "NAME", parse_text, AT(model), .help = "The model. Default: the only one listed."},
    {"served-model-name", "NAME", parse_text, AT(served_model),
     .help = "Its name in the API, if that differs."},
    {"header", "K=V ...", parse_assignments, AT(headers), .help = "Request headers."},
    {"ready-check-timeout-sec", "N", parse_text, AT(passed_on),
     .help = "How long to wait for a first generation. Default: 60."},

    {.help = "Load"},
    {"num-prompts", "N", parse_count, AT(prompts), "1000", .help = "Requests to measure."},
    {"request-rate", "N", parse_text, AT(rate), "inf", .help = "Requests a second."},
    {"burstiness", "K", parse_text, AT(burstiness), "1",
     .help = "The shape of the gaps: 1 is Poisson, inf is constant."},
    {"max-concurrency", "N", parse_count, AT(max_concurrency), .help = "The most in flight."},
    {"num-warmups", "N", parse_text, AT(passed_on),
     .help = "Requests before measuring. Default: 0."},
    {"seed", "N", parse_text, AT(passed_on),
     .help = "Fixes lengths, order and arrival times. Default: 0."},

    {.help = "Prompts"},
    {"dataset-name", "NAME", parse_text, AT(dataset_name), "random",
     .help = "random, sharegpt, custom or prefix_repetition."},
    {"dataset-path", "FILE", parse_text, AT(passed_on), .help = "For sharegpt and custom."},
    {"input-len", "N", parse_count, AT(input_tokens), .help = "In place of --random-input-len."},
    {"output-len", "N", parse_count, AT(output_tokens),
     .help = "In place of the data set's own flag."},
    {"random-input-len", "N", parse_count, AT(random_input_tokens), "1024",
     .help = "Prompt length."},
    {"random-output-len", "N", parse_count, AT(random_output_tokens), "128",
     .help = "Reply length."},
    {"random-range-ratio", "R", parse_text, AT(range_ratio),
     .help = "Lengths from L(1-R) to L(1+R), or with --dialect inferencex from LR to L. Default: "
             "fixed."},
    {"random-prefix-len", "N", parse_whole_number, AT(prefix_tokens), "0",
     .help = "A shared prefix, on top of the prompt."},
    {"random-batch-size", "N", parse_text, AT(passed_on),
     .help = "Texts in a request for embeddings."},
    {"sharegpt-output-len", "N", parse_count, AT(sharegpt_output_tokens),
     .help = "Default: that of the file's reply."},
    {"custom-output-len", "N", parse_text, AT(passed_on),
     .help = "-1 for the file's own. Default: 256."},
    {"prefix-repetition-prefix-len", "N", parse_count, AT(repeated_prefix_tokens), "256",
     .help = "The shared part."},
    {"prefix-repetition-suffix-len", "N", parse_count, AT(repeated_suffix_tokens), "256",
     .help = "The rest."},
    {"prefix-repetition-num-prefixes", "N", parse_count, AT(repeated_prefixes), "10",
     .help = "Different prefixes."},
    {"prefix-repetition-output-len", "N", parse_count, AT(repeated_output_tokens), "128",
     .help = "Reply length."},
    {"disable-shuffle", NULL, parse_switch, AT(keeps_order),
     .help = "Send a file's prompts in its order."},
    {"use-chat-template", NULL, parse_switch, AT(use_chat_template),
     .help = "Have the server apply its template, through the chat API."},
    {"skip-chat-template", NULL, parse_switch, AT(skip_chat_template),
     .help = "Send custom prompts as completions, with no template."},

    {.help = "Request fields"},
    {"ignore-eos", NULL, parse_switch, AT(ignore_eos), .help = "Always on for random prompts."},
    SAMPLING("temperature"),
    SAMPLING("top-p"),
    SAMPLING("top-k"),
    SAMPLING("min-p"),
    SAMPLING("frequency-penalty"),
    SAMPLING("presence-penalty"),
    SAMPLING("repetition-penalty"),
    SAMPLING("logprobs"),
    {"extra-body", "JSON", parse_json_object, AT(extra_body), .help = "Further fields."},

    {.help = "Results"},
    {"percentile-metrics", "LIST", parse_text, AT(metrics),
     .help = "Any of ttft, tpot, itl and e2el. Default: the first three."},
    {"metric-percentiles", "LIST", parse_text, AT(percentile_text), .help = "Default: 99."},
    {"goodput", "K:MS ...", parse_texts, AT(goodput), .help = "Limits on ttft, tpot and e2el."},
    {"save-result", NULL, parse_switch, AT(saves), .help = "Write its result file."},
    {"append-result", NULL, parse_switch, AT(appends), .help = "Add a line to that file."},
    {"save-detailed", NULL, parse_switch, AT(detailed),
     .help = "With lists by request, but for itls and generated_texts."},
    {"result-dir", "DIR", parse_text, AT(result_dir), .help = "Where it goes."},
    {"result-filename", "NAME", parse_text, AT(result_name),
     .help = "Default: vLLM's, with the date."},
    {"label", "TEXT", parse_text, AT(label), .help = "Begins that name."},
    {"metadata", "K=V ...", parse_assignments, AT(metadata), .help = "Further keys of the file."},

    {.help = "Ours"},
    {"dialect", "NAME", parse_text, AT(dialect), "vllm",
     .help = "inferencex takes that fork's range ratio, defaults and keys."},
    {"out", "DIR", parse_text, AT(passed_on),
     .help = "The run folder. Default: a new dated one under runs/."},
    {"power", "SOURCES", parse_text, AT(passed_on), .help = "As for llmdyno run."},
    {"ca-file", "FILE", parse_text, AT(passed_on), .help = "Trust these PEM certificates."},

    {.help = "No tokenizer is needed"},
    {"tokenizer", "NAME", parse_text, AT(tokenizer), .help = "Only written to the result."},
    UNNEEDED("tokenizer-mode", "MODE"),
    UNNEEDED("trust-remote-code", NULL),
    UNNEEDED("skip-tokenizer-init", NULL),
    UNNEEDED("disable-tqdm", NULL),
    UNNEEDED("no-stream", NULL),
    UNNEEDED("request-id-prefix", "TEXT"),
};

const struct option_table vllm_options = {"bench serve", .rows = rows, .count = COUNT_OF(rows)};

/* By the start of their names. */
static const char *const unsupported[][2] = {
    {"profile", "start the server's profiler yourself"},
    {"ramp-up", "sweep with llmdyno run --rate 1,2,4"},
    {"lora", "name one adapter with --model"},
    {"timed-trace", "use llmdyno run --trace"},
    {"self-timed", "use llmdyno run --trace"},
    {"insecure", "trust its certificate with --ca-file"},
    {"plot", "the run folder has report.html"},
    {"timeline", "the run folder has report.html"},
    {"chat-template-kwargs", "put chat_template_kwargs in --extra-body"},
    {"hf-", "save the prompts as JSONL, and use --dataset-name custom"},
    {"random-mm", "use an OpenAI batch file with llmdyno run --dataset"},
    {"use-beam-search", NULL},
    {"best-of", NULL},
    {"dsv4", NULL},
    {"probe-request-rate", NULL},
    {"no-oversample", NULL},
    {"enable-multimodal-chat", NULL},
    {"no-reranker", NULL},
    {"spec-bench", NULL},
    {"speed-bench", NULL},
    {"blazedit", NULL},
    {"asr-", NULL},
    {"bfcl", NULL},
    {"sonnet", NULL},
};

static bool check_supported(struct span name, struct error *err) {
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (span_starts(name, unsupported[i][0]))
            return fail(err, "--%.*s is not supported; %s", (int)name.len, name.at,
                        unsupported[i][1] ? unsupported[i][1]
                                          : "leave it out, or use vllm bench serve itself");
    return true;
}

/* Its parser takes underscores for hyphens, and several values after one flag. */
static bool regularise(struct vllm_flags *flags, char *const *words, struct text_list *regular,
                       struct error *err) {
    char *open_flag = NULL;
    for (; *words; words++) {
        char *word = *words;
        if (span_starts(span_of(word), "--")) {
            word = text_store_keep(&flags->texts, copy_text(word));
            struct span name = {word + 2, strcspn(word + 2, "=")};
            for (char *at = word; at < name.at + name.len; at++)
                *at = (char)(*at == '_' ? '-' : *at);
            if (!check_supported(name, err))
                return false;
            const struct option *option = options_find(&vllm_options, name, NULL);
            open_flag =
                option && option->value && strstr(option->value, " ...") && !name.at[name.len]
                    ? word
                    : NULL;
            if (open_flag)
                continue;
        } else if (open_flag) {
            APPEND(regular->items, regular->count) = open_flag;
        }
        APPEND(regular->items, regular->count) = word;
    }
    APPEND(regular->items, regular->count) = NULL;
    return true;
}

bool vllm_flags_follow_inferencex(const struct vllm_flags *flags) {
    return !strcasecmp(flags->dialect, "inferencex");
}

static bool read_statistics(struct vllm_flags *flags, struct error *err) {
    if (!flags->metrics)
        flags->metrics = strstr(flags->backend, "embeddings") ? "e2el" : "ttft,tpot,itl";
    for (struct span rest = span_of(flags->metrics), name; span_split(&rest, ",", &name);)
        if (!span_is(name, "ttft") && !span_is(name, "tpot") && !span_is(name, "itl") &&
            !span_is(name, "e2el"))
            return fail(err,
                        "--percentile-metrics: '%.*s' is not supported; give any of ttft, tpot, "
                        "itl and e2el",
                        (int)name.len, name.at);
    const char *text = flags->percentile_text                ? flags->percentile_text
                       : vllm_flags_follow_inferencex(flags) ? "90,99,99.9"
                                                             : "99";
    return parse_percentile_list(text, &flags->percentiles, err) ||
           fail_within(err, "--metric-percentiles");
}

bool vllm_flags_read(struct vllm_flags *flags, char *const *words, struct error *err) {
    *flags = (struct vllm_flags){0};
    struct text_list regular = {0};
    secrets_find_in_words(words);
    bool ok = regularise(flags, words, &regular, err) &&
              options_scan(&vllm_options, regular.items, &flags->arguments, err) &&
              (!flags->arguments.rest ||
               fail(err, "bench serve launches nothing; to launch a server, use llmdyno run"));
    free(regular.items);
    if (!ok || flags->arguments.wants_help)
        return ok;
    return options_apply(&vllm_options, &flags->arguments.settings, flags, err) &&
           (vllm_flags_follow_inferencex(flags) || !strcasecmp(flags->dialect, "vllm") ||
            fail(err, "--dialect: give vllm or inferencex")) &&
           read_statistics(flags, err) && vllm_flags_translate(flags, err);
}

void vllm_flags_fini(struct vllm_flags *flags) {
    json_decref(flags->extra_body);
    free(flags->headers.items);
    free(flags->goodput.items);
    free(flags->metadata.items);
    free(flags->percentiles.items);
    free(flags->run_words.items);
    free(flags->lengths_note);
    arguments_fini(&flags->arguments);
    text_store_fini(&flags->texts);
}
