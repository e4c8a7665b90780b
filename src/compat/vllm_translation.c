/* Makes the words of `llmdyno run` that send what vLLM's client would. */
#include <inttypes.h>
#include <math.h>

#include "api/api.h"
#include "base/json.h"
#include "compat/vllm_flags.h"

#define ADD(flags, ...)                                           \
    (APPEND((flags)->run_words.items, (flags)->run_words.count) = \
         text_store_keep(&(flags)->texts, format_text(__VA_ARGS__)))

static const char *given(const struct vllm_flags *flags, const char *name, const char *fallback) {
    const struct setting *setting = settings_find(&flags->arguments.settings, name);
    return setting ? setting->text : fallback;
}

static bool uses_dataset(const struct vllm_flags *flags, const char *dataset) {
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
    if (completes && endpoint && api_has(api_in_url(endpoint), HAS_ROLES))
        return fail(err, "--endpoint is the chat API's; add --backend openai-chat");
    /* vLLM's client would apply the template itself. With no tokenizer, we use the chat API. */
    bool needs_template =
        completes &&
        (flags->use_chat_template || (uses_dataset(flags, "custom") && !flags->skip_chat_template));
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
    const char *api = completes ? "completions" : backend + strlen("openai-");
    ADD(flags, "--api=%s", needs_template ? "chat" : api);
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

/* --random-range-ratio is one number, or an object with one for "input" and one for "output". */
static bool read_ratio(const struct vllm_flags *flags, const char *side, double *ratio,
                       struct error *err) {
    bool is_inferencex = vllm_flags_follow_inferencex(flags);
    const char *text = given(flags, "random-range-ratio", is_inferencex ? "1" : "0");
    json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
    char *end = "";
    if (json_is_object(json))
        *ratio = json_number_at(json, side);
    else
        *ratio = json_is_number(json) ? json_number_value(json) : strtod(text, &end);
    json_decref(json);
    if (is_inferencex)
        return (!*end && *ratio >= 0 && *ratio <= 1) ||
               fail(err, "--random-range-ratio must be from 0 to 1");
    return (!*end && *ratio >= 0 && *ratio < 1) ||
           fail(err, "--random-range-ratio must be from 0 to below 1, as for vLLM; for "
                     "InferenceX's meaning, where 1 is a fixed length, add --dialect inferencex");
}

struct bounds {
    double low, high;
};

static struct bounds bounds_of(const struct vllm_flags *flags, int64_t tokens, double ratio,
                               int64_t prefix_tokens) {
    bool is_inferencex = vllm_flags_follow_inferencex(flags);
    double low = fmax(1, floor((double)tokens * (is_inferencex ? ratio : 1 - ratio)));
    double high = ceil((double)tokens * (is_inferencex ? 1 : 1 + ratio));
    return (struct bounds){low + (double)prefix_tokens, high + (double)prefix_tokens};
}

static bool add_random_lengths(struct vllm_flags *flags, struct error *err) {
    double input_ratio, output_ratio;
    if (!read_ratio(flags, "input", &input_ratio, err) ||
        !read_ratio(flags, "output", &output_ratio, err))
        return false;
    struct bounds input =
        bounds_of(flags, flags->input_tokens ? flags->input_tokens : flags->random_input_tokens,
                  input_ratio, flags->prefix_tokens);
    struct bounds output =
        bounds_of(flags, flags->output_tokens ? flags->output_tokens : flags->random_output_tokens,
                  output_ratio, 0);
    ADD(flags, "--input-tokens=%.0f-%.0f", input.low, input.high);
    if (!strstr(flags->backend, "embeddings"))
        ADD(flags, "--output-tokens=%.0f-%.0f", output.low, output.high);
    if (flags->prefix_tokens)
        ADD(flags, "--shared-prefix=%" PRId64, flags->prefix_tokens);
    const char *reading =
        flags->range_ratio
            ? "vLLM reads the range ratio; for InferenceX's meaning, add --dialect inferencex"
            : "in vLLM";
    flags->lengths_note = format_text(
        "prompts have %.0f to %.0f tokens and replies %.0f to %.0f, as %s", input.low, input.high,
        output.low, output.high,
        vllm_flags_follow_inferencex(flags) ? "InferenceX reads the range ratio" : reading);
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
    int64_t output_tokens = flags->output_tokens;
    if (!output_tokens && uses_dataset(flags, "sharegpt"))
        output_tokens = flags->sharegpt_output_tokens;
    if (output_tokens)
        ADD(flags, "--output-tokens=%" PRId64, output_tokens);
    else if (uses_dataset(flags, "custom") && strcmp(custom, "-1") != 0)
        ADD(flags, "--output-tokens=%s", custom);
    if (uses_dataset(flags, "sharegpt"))
        ADD(flags, "--longest-row=1024:2048");
    return true;
}

static bool add_prompts(struct vllm_flags *flags, struct error *err) {
    if (uses_dataset(flags, "sharegpt") || uses_dataset(flags, "custom"))
        return add_file(flags, err);
    if (given(flags, "dataset-path", NULL) && uses_dataset(flags, "random"))
        return fail(err, "--dataset-path needs --dataset-name sharegpt or custom");
    /* vLLM's lengths count only the text, to which a chat server then adds its template. */
    if (!strcmp(flags->backend, "openai-chat"))
        ADD(flags, "--template-on-top");
    if (uses_dataset(flags, "random"))
        return add_random_lengths(flags, err);
    if (!uses_dataset(flags, "prefix_repetition"))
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
    struct buf text = {0};
    json_t *fields = json_object();
    bool ok = true;
    if (!flags->ignore_eos && !uses_dataset(flags, "random"))
        json_object_set(fields, "ignore_eos", json_null());
    for (const struct option *row = NULL; ok && (row = options_next(&vllm_options, row));) {
        if (!row->key)
            continue;
        bool is_greedy = !strcmp(row->key, "temperature") && vllm_flags_follow_inferencex(flags);
        const char *value = given(flags, row->name, is_greedy ? "0.0" : NULL);
        char *end = "";
        double number = value ? strtod(value, &end) : 0;
        ok = (!*end && fabs(number) < 1e9) ||
             fail(err, "--%s '%s': give a number", row->name, value);
        if (ok && value)
            json_object_set_new(fields, row->key,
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
