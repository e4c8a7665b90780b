#include "compat/vllm_flags.h"

#include "base/secrets.h"

#define AT(field) offsetof(struct vllm_flags, field)
/* In this table, only these rows have a `key`: that of their field in the request. */
#define SAMPLING(name, field) \
    name, "N", &text_type, AT(passed_on), .key = (field), .help = "Sent with each request."
#define UNNEEDED .help = "Accepted, and not needed."

static const struct option rows[] = {
    {.help = "Server"},
    {"backend", "NAME", &text_type, AT(backend), "openai",
     .help = "openai, vllm, sglang, openai-chat or openai-embeddings."},
    {"base-url", "URL", &text_type, AT(base_url), .help = "In place of --host and --port."},
    {"host", "HOST", &text_type, AT(host), "127.0.0.1", .help = "The server's host."},
    {"port", "N", &port_type, AT(port), "8000", .help = "The server's port."},
    {"endpoint", "PATH", &text_type, AT(endpoint), .help = "The route. Default: the backend's."},
    {"model", "NAME", &text_type, AT(model), .help = "The model. Default: the only one listed."},
    {"served-model-name", "NAME", &text_type, AT(served_model),
     .help = "The model's name in the API, if that differs."},
    {"header", "K=V ...", &assignments_type, AT(headers), .help = "Request headers."},
    {"ready-check-timeout-sec", "N", &text_type, AT(passed_on),
     .help = "How long to wait for a first generation. Default: 60."},

    {.help = "Load"},
    {"num-prompts", "N", &count_type, AT(prompts), "1000", .help = "Requests to measure."},
    {"request-rate", "N", &text_type, AT(rate), "inf", .help = "Requests per second."},
    {"burstiness", "K", &text_type, AT(burstiness), "1",
     .help = "The shape of the gaps: 1 is Poisson, inf is constant."},
    {"max-concurrency", "N", &count_type, AT(max_concurrency), .help = "The most in flight."},
    {"num-warmups", "N", &text_type, AT(passed_on),
     .help = "Requests before measuring. Default: 0."},
    {"seed", "N", &text_type, AT(passed_on),
     .help = "Fixes lengths, order and arrival times. Default: 0."},

    {.help = "Prompts"},
    {"dataset-name", "NAME", &text_type, AT(dataset_name), "random",
     .help = "random, sharegpt, custom or prefix_repetition."},
    {"dataset-path", "FILE", &text_type, AT(passed_on), .help = "For sharegpt and custom."},
    {"input-len", "N", &count_type, AT(input_tokens), .help = "In place of --random-input-len."},
    {"output-len", "N", &count_type, AT(output_tokens),
     .help = "In place of the data set's own flag."},
    {"random-input-len", "N", &count_type, AT(random_input_tokens), "1024",
     .help = "Prompt length."},
    {"random-output-len", "N", &count_type, AT(random_output_tokens), "128",
     .help = "Reply length."},
    {"random-range-ratio", "R", &text_type, AT(range_ratio),
     .help = "Lengths from L(1-R) to L(1+R), or with --dialect inferencex from LR to L. Default: "
             "fixed."},
    {"random-prefix-len", "N", &whole_number_type, AT(prefix_tokens), "0",
     .help = "A shared prefix, on top of the prompt."},
    {"random-batch-size", "N", &text_type, AT(passed_on),
     .help = "Texts in a request for embeddings."},
    {"sharegpt-output-len", "N", &count_type, AT(sharegpt_output_tokens),
     .help = "Default: that of the file's reply."},
    {"custom-output-len", "N", &text_type, AT(passed_on),
     .help = "-1 for the file's own. Default: 256."},
    {"prefix-repetition-prefix-len", "N", &count_type, AT(repeated_prefix_tokens), "256",
     .help = "The shared part."},
    {"prefix-repetition-suffix-len", "N", &count_type, AT(repeated_suffix_tokens), "256",
     .help = "The rest."},
    {"prefix-repetition-num-prefixes", "N", &count_type, AT(repeated_prefixes), "10",
     .help = "Different prefixes."},
    {"prefix-repetition-output-len", "N", &count_type, AT(repeated_output_tokens), "128",
     .help = "Reply length."},
    {"disable-shuffle", NULL, &switch_type, AT(keeps_order),
     .help = "Send a file's prompts in its order."},
    {"use-chat-template", NULL, &switch_type, AT(use_chat_template),
     .help = "Have the server apply its template, through the chat API."},
    {"skip-chat-template", NULL, &switch_type, AT(skip_chat_template),
     .help = "Send custom prompts as completions, with no template."},

    {.help = "Request fields"},
    {"ignore-eos", NULL, &switch_type, AT(ignore_eos), .help = "Always on for random prompts."},
    {SAMPLING("temperature", "temperature")},
    {SAMPLING("top-p", "top_p")},
    {SAMPLING("top-k", "top_k")},
    {SAMPLING("min-p", "min_p")},
    {SAMPLING("frequency-penalty", "frequency_penalty")},
    {SAMPLING("presence-penalty", "presence_penalty")},
    {SAMPLING("repetition-penalty", "repetition_penalty")},
    {SAMPLING("logprobs", "logprobs")},
    {"extra-body", "JSON", &json_object_type, AT(extra_body), .help = "Further fields."},

    {.help = "Results"},
    {"percentile-metrics", "LIST", &text_type, AT(metrics),
     .help = "Any of ttft, tpot, itl and e2el. Default: the first three."},
    {"metric-percentiles", "LIST", &text_type, AT(percentile_text), .help = "Default: 99."},
    {"goodput", "K:MS ...", &texts_type, AT(goodput), .help = "Limits on ttft, tpot and e2el."},
    {"save-result", NULL, &switch_type, AT(saves), .help = "Write vLLM's result file."},
    {"append-result", NULL, &switch_type, AT(appends), .help = "Add a line to that file."},
    {"save-detailed", NULL, &switch_type, AT(detailed),
     .help = "With lists by request, but for itls and generated_texts."},
    {"result-dir", "DIR", &text_type, AT(result_dir), .help = "The folder for that file."},
    {"result-filename", "NAME", &text_type, AT(result_name),
     .help = "Default: vLLM's, with the date."},
    {"label", "TEXT", &text_type, AT(label), .help = "Begins that name."},
    {"metadata", "K=V ...", &assignments_type, AT(metadata), .help = "Further keys of the file."},

    {.help = "Ours"},
    {"dialect", "NAME", &text_type, AT(dialect), "vllm",
     .help = "inferencex takes that fork's range ratio, defaults and keys."},
    {"out", "DIR", &text_type, AT(passed_on),
     .help = "The run folder. Default: a new dated one under runs/."},
    {"power", "SOURCES", &text_type, AT(passed_on), .help = "As for llmdyno run."},
    {"ca-file", "FILE", &text_type, AT(passed_on), .help = "Trust these PEM certificates."},

    {.help = "No tokenizer is needed"},
    {"tokenizer", "NAME", &text_type, AT(tokenizer), .help = "Only written to the result."},
    {"tokenizer-mode", "MODE", &text_type, AT(passed_on), UNNEEDED},
    {"trust-remote-code", NULL, &switch_type, AT(ignored), UNNEEDED},
    {"skip-tokenizer-init", NULL, &switch_type, AT(ignored), UNNEEDED},
    {"disable-tqdm", NULL, &switch_type, AT(ignored), UNNEEDED},
    {"no-stream", NULL, &switch_type, AT(ignored), UNNEEDED},
    {"request-id-prefix", "TEXT", &text_type, AT(passed_on), UNNEEDED},
};

const struct option_table vllm_options = {"bench serve", .rows = rows, .count = COUNT_OF(rows)};

/* vLLM's flags that we lack, by the start of their names, each with its advice. */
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
};
static const char unsupported_without_advice[] =
    "use-beam-search best-of dsv4 probe-request-rate no-oversample enable-multimodal-chat "
    "no-reranker spec-bench speed-bench blazedit asr- bfcl sonnet";

static bool check_supported(struct span name, struct error *err) {
    const char *advice = NULL;
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (span_starts(name, unsupported[i][0]))
            advice = unsupported[i][1];
    for (struct span rest = span_of(unsupported_without_advice), start;
         span_split(&rest, " ", &start);)
        if (!strncmp(name.at, start.at, start.len))
            advice = "leave it out, or use vllm bench serve itself";
    return !advice || fail(err, "--%.*s is not supported; %s", (int)name.len, name.at, advice);
}

/* vLLM's parser takes underscores for hyphens, and several values after one flag. */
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
    const char *usual = vllm_flags_follow_inferencex(flags) ? "90,99,99.9" : "99";
    const char *text = flags->percentile_text ? flags->percentile_text : usual;
    return value_parse(&percentiles_type, text, &flags->percentiles, err) ||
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
    options_free_fields(&vllm_options, flags);
    free(flags->percentiles.items);
    free(flags->run_words.items);
    free(flags->lengths_note);
    arguments_fini(&flags->arguments);
    text_store_fini(&flags->texts);
}
