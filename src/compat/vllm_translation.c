/* Makes the words of `llmdyno run` that send what vLLM's client would. */
#include "compat/vllm_translation.h"

#include <inttypes.h>
#include <math.h>

#include "base/json.h"
#include "compat/vllm_backends.h"

static const struct vllm_dataset datasets[] = {
    {"random", vllm_add_random, .traits = IGNORES_EOS},
    {"random-mm", vllm_add_random_mm, IGNORES_EOS, "openai-chat"},
    {"random-rerank", vllm_add_random_rerank, 0, "vllm-rerank"},
    {"prefix_repetition", vllm_add_prefix_repetition, .traits = 0},
    {"sharegpt", vllm_add_sharegpt, .traits = READS_FILE},
    {"custom", vllm_add_custom, .traits = READS_FILE | GETS_TEMPLATE | CAN_SEND_EACH_ROW_ONCE},
    {"custom_image", vllm_add_custom_media, READS_FILE | CAN_SEND_EACH_ROW_ONCE, "openai-chat"},
    {"custom_audio", vllm_add_custom_media,
     .traits = READS_FILE | CAN_SEND_EACH_ROW_ONCE | HAS_AUDIO},
    {"spec_bench", vllm_add_spec_bench,
     .traits = READS_FILE | GETS_TEMPLATE | CAN_SEND_EACH_ROW_ONCE},
    {"timed_trace", vllm_add_timed_trace, READS_FILE | IGNORES_EOS | HAS_OWN_TIMES, "openai"},
};

static const struct vllm_dataset *dataset_named(const char *name, struct error *err) {
    for (size_t i = 0; i < COUNT_OF(datasets); i++)
        if (!strcmp(name, datasets[i].name))
            return &datasets[i];
    struct buf advice = {0};
    if (span_is_among(span_of(name), "hf speed_bench")) {
        buf_add_text(&advice, VLLM_HUB_ADVICE);
    } else {
        for (size_t i = 0; i < COUNT_OF(datasets); i++)
            buf_printf(&advice, "%s%s, ", i ? "" : "give one of ", datasets[i].name);
        buf_add_text(&advice, "or use llmdyno run with --dataset or --trace");
    }
    error_set(err, ERROR_INPUT, "--dataset-name %s is not supported; %s", name, buf_text(&advice));
    buf_fini(&advice);
    return NULL;
}

/* vLLM's client would apply the template itself. With no tokenizer, we use the chat API. */
static bool takes_chat_route(const struct vllm_flags *flags, const struct vllm_dataset *dataset) {
    return flags->api == api_named("completions") &&
           (flags->use_chat_template ||
            (dataset->traits & GETS_TEMPLATE && !flags->skip_chat_template));
}

static bool add_server(struct vllm_flags *flags, bool needs_template, struct error *err) {
    const char *endpoint = flags->endpoint;
    const struct api *named = endpoint ? api_in_url(endpoint) : NULL;
    if (named && named != flags->api)
        return fail(err, "--endpoint is the %s API's; add --backend %s", named->name,
                    vllm_backend_of(named->name));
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
    ADD(flags, "--api=%s", needs_template ? "chat" : flags->api->name);
    if ((flags->served_model || flags->model) && !flags->adapters.count)
        ADD(flags, "--model=%s", flags->served_model ? flags->served_model : flags->model);
    for (size_t i = 0; i < flags->headers.count; i++) {
        const char *header = flags->headers.items[i], *sign = strchr(header, '=');
        ADD(flags, "--header=%.*s: %s", (int)(sign - header), header, sign + 1);
    }
    if (flags->profiles)
        ADD(flags, "--profile");
    if (flags->resets_cache)
        ADD(flags, "--reset-cache");
    const char *timeout = vllm_given(flags, "ready-check-timeout-sec", "0");
    ADD(flags, "--ready-timeout=%s", strcmp(timeout, "0") ? timeout : "60");
    return true;
}

static void add_arrivals(struct vllm_flags *flags) {
    ADD(flags, strcasecmp(flags->burstiness, "inf") ? "--arrivals=gamma:%s" : "--arrivals=constant",
        flags->burstiness);
}

static bool add_ramp(struct vllm_flags *flags, struct error *err) {
    if (!vllm_ramp_check(&flags->ramp, flags->requests, err))
        return false;
    struct buf plan = {0};
    vllm_ramp_add_plan(&flags->ramp, flags->requests, &plan);
    ADD(flags, "--rate-plan=%s", buf_text(&plan));
    buf_fini(&plan);
    add_arrivals(flags);
    return true;
}

static bool add_load(struct vllm_flags *flags, const struct vllm_dataset *dataset,
                     struct error *err) {
    int64_t cap = flags->max_concurrency, requests = flags->requests;
    bool has_rate = strcasecmp(flags->rate, "inf") != 0 && strcasecmp(flags->rate, "infinity") != 0;
    if (!flags->ramp.strategy && (flags->ramp.start_per_s || flags->ramp.end_per_s))
        NOTE(flags, "without --ramp-up-strategy there is no ramp-up, as in vLLM");
    if (flags->ramp.strategy && (has_rate || dataset->traits & HAS_OWN_TIMES))
        return fail(err, "%s already gives the times; leave out it or --ramp-up-strategy",
                    has_rate ? "--request-rate" : "the trace");
    if (dataset->traits & HAS_OWN_TIMES) {
        if (has_rate)
            NOTE(flags, "the trace gives the times, so --request-rate has no effect, as in vLLM");
    } else if (flags->ramp.strategy) {
        if (!add_ramp(flags, err))
            return false;
        requests = 0;
    } else if (has_rate) {
        ADD(flags, "--rate=%s", flags->rate);
        add_arrivals(flags);
        if (isfinite(strtod(flags->burstiness, NULL)))
            ADD(flags, "--exact-rate");
    } else {
        ADD(flags, "--concurrency=%" PRId64, cap && cap < requests ? cap : requests);
        cap = 0;
    }
    if (cap)
        ADD(flags, "--max-concurrency=%" PRId64, cap);
    if (requests)
        ADD(flags, "--requests=%" PRId64, requests);
    ADD(flags, "--warmup=%s", vllm_given(flags, "num-warmups", "0"));
    ADD(flags, "--window=whole");
    ADD(flags, "--timeout=6h");
    if (vllm_flags_follow_inferencex(flags))
        ADD(flags, "--max-error-rate=5%%");
    return true;
}

static bool add_prompts(struct vllm_flags *flags, const struct vllm_dataset *dataset,
                        struct error *err) {
    if (dataset->backend && vllm_backend_api(dataset->backend, err) != flags->api)
        return fail(err, "--dataset-name %s needs --backend %s", dataset->name, dataset->backend);
    if (api_has(flags->api, TAKES_ONLY_AUDIO) && !(dataset->traits & HAS_AUDIO))
        return fail(err,
                    "--backend %s needs --dataset-name custom_audio; for made-up audio, use "
                    "llmdyno run --api transcription",
                    flags->backend);
    if (api_has(flags->api, SCORES_INPUTS) && !dataset->backend)
        return fail(err, "--backend %s needs --dataset-name random-rerank", flags->backend);
    if (dataset->traits & READS_FILE && !flags->dataset_path)
        return fail(err, "--dataset-name %s needs --dataset-path", dataset->name);
    if (!(dataset->traits & READS_FILE) && flags->dataset_path)
        return fail(err, "--dataset-path needs --dataset-name for its kind of file, such as "
                         "sharegpt or custom");
    if (flags->is_self_timed && !(dataset->traits & HAS_OWN_TIMES))
        return fail(err, "--self-timed needs --dataset-name timed_trace");
    if (!(dataset->traits & CAN_SEND_EACH_ROW_ONCE) && flags->prompts <= 0)
        return fail(err, "--num-prompts must be 1 or more with --dataset-name %s", dataset->name);
    if (dataset->add == vllm_add_sharegpt && flags->sends_rows_once)
        return fail(err, "--no-oversample is not supported with --dataset-name sharegpt; leave it "
                         "out, and the run will say if it used any row twice");
    return dataset->add(flags, err);
}

static bool add_sampling(const struct vllm_flags *flags, json_t *fields, struct error *err) {
    bool ok = true;
    for (const struct option *row = NULL; ok && (row = options_next(&vllm_options, row));) {
        if (!row->key)
            continue;
        bool is_greedy = !strcmp(row->key, "temperature") && vllm_flags_follow_inferencex(flags);
        const char *value = vllm_given(flags, row->name, is_greedy ? "0.0" : NULL);
        char *end = "";
        double number = value ? strtod(value, &end) : 0;
        ok = (!*end && fabs(number) < 1e9) ||
             fail(err, "--%s '%s': give a number", row->name, value);
        if (ok && value)
            json_object_set_new(fields, row->key,
                                strpbrk(value, ".eE") ? json_real(number)
                                                      : json_integer(llround(number)));
    }
    return ok;
}

static bool add_fields(struct vllm_flags *flags, const struct vllm_dataset *dataset,
                       struct error *err) {
    struct buf text = {0};
    json_t *fields = json_object();
    if (!flags->ignore_eos && !(dataset->traits & IGNORES_EOS))
        json_object_set(fields, "ignore_eos", json_null());
    if (api_has(flags->api, TAKES_ONLY_AUDIO))
        json_object_set_new(fields, "language", json_string("en"));
    bool ok = add_sampling(flags, fields, err);
    if (flags->template_arguments && takes_chat_route(flags, dataset))
        json_object_set(fields, "chat_template_kwargs", flags->template_arguments);
    else if (flags->template_arguments)
        NOTE(flags, "--chat-template-kwargs has no effect here, as in vLLM; to send it, put "
                    "chat_template_kwargs in --extra-body");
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
    static const char *const same[] = {"seed", "out", "power", "ca-file"};
    const struct vllm_dataset *dataset = dataset_named(flags->dataset_name, err);
    flags->requests = flags->prompts;
    flags->inputs = 1;
    if (!dataset || !add_server(flags, takes_chat_route(flags, dataset), err) ||
        !add_prompts(flags, dataset, err) || !add_fields(flags, dataset, err) ||
        !add_load(flags, dataset, err) || !vllm_add_classes(flags, dataset, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(same); i++)
        if (vllm_given(flags, same[i], NULL))
            ADD(flags, "--%s=%s", same[i], vllm_given(flags, same[i], NULL));
    APPEND(flags->run_words.items, flags->run_words.count) = NULL;
    if (flags->wants_plots)
        NOTE(flags, "vLLM's plots are not drawn; the run folder has report.html");
    if (vllm_given(flags, "dsv4", NULL))
        NOTE(flags, "for --dsv4, the server applies its own chat template, with its own default "
                    "for thinking");
    return true;
}
