/* The flags of `vllm bench serve` and of InferenceX's fork of it, turned into those of `llmdyno
 * run`. */
#pragma once

#include "base/memory.h"
#include "plan/options.h"

struct vllm_flags {
    const char *dialect, *backend, *base_url, *host, *endpoint, *model, *served_model, *tokenizer;
    const char *dataset_name, *range_ratio, *rate, *burstiness;
    int64_t port, prompts, max_concurrency, input_tokens, output_tokens, prefix_tokens;
    int64_t random_input_tokens, random_output_tokens, sharegpt_output_tokens;
    int64_t repeated_prefix_tokens, repeated_suffix_tokens, repeated_prefixes,
        repeated_output_tokens;
    bool ignore_eos, use_chat_template, skip_chat_template, keeps_order;
    json_t *extra_body;
    struct text_list headers, goodput, metadata;

    const char *label, *metrics, *percentile_text, *result_dir, *result_name;
    bool saves, appends, detailed;
    struct number_list percentiles;

    const char *passed_on; /* a dummy field: these values are read from `arguments` as text */
    bool ignored;
    struct arguments arguments;
    struct text_list run_words; /* ends with NULL */
    char *lengths_note;         /* the ranges that the ratio gave, or NULL */
    struct text_store texts;
};

extern const struct option_table vllm_options;

/* Call vllm_flags_fini whatever it returns. */
bool vllm_flags_read(struct vllm_flags *flags, char *const *words, struct error *err);
bool vllm_flags_follow_inferencex(const struct vllm_flags *flags);
void vllm_flags_fini(struct vllm_flags *flags);

/* The last step of vllm_flags_read: fills `run_words`. */
bool vllm_flags_translate(struct vllm_flags *flags, struct error *err);
