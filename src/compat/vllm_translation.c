/* Makes the words of `llmdyno run` that send what vLLM's client would. */
#include <inttypes.h>
#include <math.h>

#include "base/json.h"
#include "compat/vllm_flags.h"

#define ADD(flags, ...)                                           \
    (APPEND((flags)->run_words.items, (flags)->run_words.count) = \
         text_store_keep(&(flags)->texts, format_text(__VA_ARGS__)))

static const char *given(const struct vllm_flags *flags, const char *name, const char *fallback) {
    const struct setting *setting = settings_find(&flags->arguments.settings, name);
    return setting ? setting->text : fallback;
}

static bool is_set(const struct vllm_flags *flags, const char *dataset) {
    return !strcmp(flags->dataset_name, dataset);
}

static bool add_server(struct vllm_flags *flags, struct error *err) {
    const char *backend = flags->backend, *endpoint = flags->endpoint;
    bool completes =
        !strcmp(backend, "openai") || !strcmp(backend, "vllm") || !strcmp(backend, "sglang");
    if (!completes && strcmp(backend, "openai-chat") != 0 &&
        strcmp(backend, "openai-embeddings") != 0)
        return fail(err,
                    "--backend %s is not supported; give openai, vllm, sglang, openai-chat or "
                    "openai-embeddings",
                    backend);
    if (completes && endpoint && strstr(endpoint, "/chat/completions"))
        return fail(err, "--endpoint is the chat API's; add --backend openai-chat");
    /* These would apply the template themselves, with a tokenizer. */
    bool needs_template = completes && (flags->use_chat_template ||
                                        (is_set(flags, "custom") && !flags->skip_chat_template));
    const char *route = needs_template && endpoint ? strstr(endpoint, "/completions") : NULL;
    if (route)
        endpoint = text_store_keep(
            &flags->texts, format_text("%.*s/chat/completions", (int)(route - endpoint), endpoint));
    bool is_ipv6 = strchr(flags->host, ':') && flags->host[0] != '[';
    if (flags->base_url)
        ADD(flags, "--url=%.*s%s",
            (int)strlen(flags->base_url) - (strrchr(flags->base_url, '\0')[-1] == '/'),
            flags->base_url, endpoint ? endpoint : "");
    else
        ADD(flags, "--url=http://%s%s%s:%" PRId64 "%s", is_ipv6 ? "[" : "", flags->host,
            is_ipv6 ? "]" : "", flags->port, endpoint ? endpoint : "");
    ADD(flags, "--api=%s",
        needs_template ? "chat"
        : completes    ? "completions"
                       : backend + strlen("openai-"));
    if (flags->served_model || flags->model)
        ADD(flags, "--model=%s", flags->served_model ? flags->served_model : flags->model);
    for (size_t i = 0; i < flags->headers.count; i++) {
        const char *header = flags->headers.items[i], *sign = strchr(header, '=');
        ADD(flags, "--header=%.*s: %s", (int)(sign - header), header, sign + 1);
    }
    const char *timeout = given(flags, "ready-check-timeout-sec", "0");
    ADD(flags, "--ready-timeout=%s", strcmp(timeout, "0") ? timeout : "60");
    return true;
}

static void add_load(struct vllm_flags *flags) {
    int64_t cap = flags->max_concurrency;
    if (!strcasecmp(flags->rate, "inf") || !strcasecmp(flags->rate, "infinity")) {
        ADD(flags, "--concurrency=%" PRId64, cap && cap < flags->prompts ? cap : flags->prompts);
    } else {
        ADD(flags, "--rate=%s", flags->rate);
        ADD(flags,
            strcasecmp(flags->burstiness, "inf") ? "--arrivals=gamma:%s" : "--arrivals=constant",
            flags->burstiness);
        if (isfinite(strtod(flags->burstiness, NULL)))
            ADD(flags, "--exact-rate");
        if (cap)
            ADD(flags, "--max-concurrency=%" PRId64, cap);
    }
    ADD(flags, "--requests=%" PRId64, flags->prompts);
    ADD(flags, "--warmup=%s", given(flags, "num-warmups", "0"));
    ADD(flags, "--window=whole");
    ADD(flags, "--timeout=6h");
    if (vllm_flags_follow_inferencex(flags))
        ADD(flags, "--max-error-rate=5%%");
}

static bool read_ratios(const struct vllm_flags *flags, double ratios[2], struct error *err) {
    bool is_inferencex = vllm_flags_follow_inferencex(flags);
    const char *text = flags->range_ratio ? flags->range_ratio : is_inferencex ? "1" : "0";
    json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
    char *end = "";
    for (int i = 0; i < 2; i++)
        ratios[i] = json_is_object(json)   ? json_number_at(json, i ? "output" : "input")
                    : json_is_number(json) ? json_number_value(json)
                                           : strtod(text, &end);
    json_decref(json);
    for (int i = 0; i < 2; i++)
        if (*end || !(ratios[i] >= 0 && (is_inferencex ? ratios[i] <= 1 : ratios[i] < 1)))
            return fail(
                err,
                is_inferencex
                    ? "--random-range-ratio must be from 0 to 1"
                    : "--random-range-ratio must be from 0 to below 1, as for vLLM; for "
                      "InferenceX's meaning, where 1 is a fixed length, add --dialect inferencex");
    return true;
}

static bool add_random_lengths(struct vllm_flags *flags, struct error *err) {
    double ratios[2], lows[2], highs[2];
    double lengths[] = {
        (double)(flags->input_tokens ? flags->input_tokens : flags->random_input_tokens),
        (double)(flags->output_tokens ? flags->output_tokens : flags->random_output_tokens)};
    bool is_inferencex = vllm_flags_follow_inferencex(flags),
         embeds = strstr(flags->backend, "embeddings");
    if (!read_ratios(flags, ratios, err))
        return false;
    for (int i = 0; i < 2; i++) {
        lows[i] = fmax(1, floor(lengths[i] * (is_inferencex ? ratios[i] : 1 - ratios[i]))) +
                  (i ? 0 : (double)flags->prefix_tokens);
        highs[i] = ceil(lengths[i] * (is_inferencex ? 1 : 1 + ratios[i])) +
                   (i ? 0 : (double)flags->prefix_tokens);
        if (!i || !embeds)
            ADD(flags, "--%s-tokens=%.0f-%.0f", i ? "output" : "input", lows[i], highs[i]);
    }
    if (flags->prefix_tokens)
        ADD(flags, "--shared-prefix=%" PRId64, flags->prefix_tokens);
    flags->lengths_note = format_text(
        "prompts have %.0f to %.0f tokens and replies %.0f to %.0f, as %s", lows[0], highs[0],
        lows[1], highs[1],
        is_inferencex ? "InferenceX reads the range ratio"
        : flags->range_ratio
            ? "vLLM reads the range ratio; for InferenceX's meaning, add --dialect inferencex"
            : "in vLLM");
    return true;
}

static bool add_file(struct vllm_flags *flags, struct error *err) {
    const char *path = given(flags, "dataset-path", NULL),
               *custom = given(flags, "custom-output-len", "256");
    if (!path)
        return fail(err, "--dataset-name %s needs --dataset-path", flags->dataset_name);
    ADD(flags, "--dataset=%s", path);
    ADD(flags, "--no-salt");
    if (!flags->keeps_order)
        ADD(flags, "--shuffle");
    int64_t output_tokens = flags->output_tokens        ? flags->output_tokens
                            : is_set(flags, "sharegpt") ? flags->sharegpt_output_tokens
                                                        : 0;
    if (output_tokens)
        ADD(flags, "--output-tokens=%" PRId64, output_tokens);
    else if (is_set(flags, "custom") && strcmp(custom, "-1") != 0)
        ADD(flags, "--output-tokens=%s", custom);
    if (is_set(flags, "sharegpt"))
        ADD(flags, "--longest-row=1024:2048");
    return true;
}

static bool add_prompts(struct vllm_flags *flags, struct error *err) {
    if (is_set(flags, "sharegpt") || is_set(flags, "custom"))
        return add_file(flags, err);
    if (given(flags, "dataset-path", NULL) && is_set(flags, "random"))
        return fail(err, "--dataset-path needs --dataset-name sharegpt or custom");
    /* Its lengths are those of the text, to which a chat server then adds its template. */
    if (!strcmp(flags->backend, "openai-chat"))
        ADD(flags, "--template-on-top");
    if (is_set(flags, "random"))
        return add_random_lengths(flags, err);
    if (!is_set(flags, "prefix_repetition"))
        return fail(err,
                    "--dataset-name %s is not supported; give random, sharegpt, custom or "
                    "prefix_repetition, or use llmdyno run with --dataset or --trace",
                    flags->dataset_name);
    ADD(flags, "--lengths=%" PRId64 ":%" PRId64,
        flags->repeated_prefix_tokens + flags->repeated_suffix_tokens,
        flags->output_tokens ? flags->output_tokens : flags->repeated_output_tokens);
    ADD(flags, "--shared-prefix=%" PRId64, flags->repeated_prefix_tokens);
    ADD(flags, "--prefix-groups=%" PRId64, flags->repeated_prefixes);
    return true;
}

static bool add_fields(struct vllm_flags *flags, struct error *err) {
    static const char *const names[][2] = {{"temperature", "temperature"},
                                           {"top-p", "top_p"},
                                           {"top-k", "top_k"},
                                           {"min-p", "min_p"},
                                           {"frequency-penalty", "frequency_penalty"},
                                           {"presence-penalty", "presence_penalty"},
                                           {"repetition-penalty", "repetition_penalty"},
                                           {"logprobs", "logprobs"}};
    struct buf text = {0};
    json_t *fields = json_object();
    bool ok = true;
    if (!flags->ignore_eos && !is_set(flags, "random"))
        json_object_set(fields, "ignore_eos", json_null());
    for (size_t i = 0; ok && i < COUNT_OF(names); i++) {
        const char *value =
            given(flags, names[i][0], !i && vllm_flags_follow_inferencex(flags) ? "0.0" : NULL);
        char *end = "";
        double number = value ? strtod(value, &end) : 0;
        ok = (!*end && fabs(number) < 1e9) ||
             fail(err, "--%s '%s': give a number", names[i][0], value);
        if (ok && value)
            json_object_set_new(fields, names[i][1],
                                strpbrk(value, ".eE") ? json_real(number)
                                                      : json_integer(llround(number)));
    }
    json_object_update(fields, flags->extra_body);
    json_add_text(&text, fields, JSON_COMPACT);
    ADD(flags, "--extra-body=%s", buf_text(&text));
    text.len = 0;
    for (size_t i = 0; i < flags->goodput.count; i++)
        buf_printf(&text, "%s%sms", i ? "," : "", flags->goodput.items[i]);
    if (text.len)
        ADD(flags, "--slo=%s", buf_text(&text));
    buf_fini(&text);
    return ok;
}

bool vllm_flags_translate(struct vllm_flags *flags, struct error *err) {
    static const char *const same[][2] = {{"seed", "seed"},
                                          {"out", "out"},
                                          {"power", "power"},
                                          {"ca-file", "ca-file"},
                                          {"random-batch-size", "inputs"}};
    if (!add_server(flags, err) || !add_prompts(flags, err) || !add_fields(flags, err))
        return false;
    add_load(flags);
    for (size_t i = 0; i < COUNT_OF(same); i++)
        if (given(flags, same[i][0], NULL))
            ADD(flags, "--%s=%s", same[i][1], given(flags, same[i][0], NULL));
    APPEND(flags->run_words.items, flags->run_words.count) = NULL;
    return true;
}
