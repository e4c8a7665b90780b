/* The flags of `vllm bench serve` and of InferenceX's fork of it, turned into those of `llmdyno
 * run`. */
#pragma once

#include "api/api.h"
#include "base/memory.h"
#include "compat/vllm_ramp.h"
#include "plan/options.h"

/* The rows from this heading on are not flags of today's vLLM. */
#define VLLM_OTHERS_HEADING "From older vLLM and InferenceX"
#define VLLM_HUB_ADVICE                                                                            \
    "llmdyno downloads nothing from the Hugging Face Hub. Save the rows as JSON lines, each with " \
    "a "                                                                                           \
    "\"prompt\", and give --dataset-name custom --dataset-path FILE. If rows also have "           \
    "\"image_files\" or \"audio\", the name is custom_image or custom_audio. For made-up images, " \
    "give --dataset-name random-mm and no path"

struct vllm_flags {
    const char *dialect, *backend, *base_url, *host, *endpoint, *model, *served_model, *tokenizer;
    const char *endpoint_type, *dataset_name, *dataset_path, *category, *range_ratio, *rate,
        *burstiness;
    int64_t port, prompts, max_concurrency, input_tokens, output_tokens, prefix_tokens;
    int64_t random_input_tokens, random_output_tokens, batch_size, block_tokens, media_items;
    int64_t repeated_prefix_tokens, repeated_suffix_tokens, repeated_prefixes,
        repeated_output_tokens;
    bool ignore_eos, use_chat_template, skip_chat_template, keeps_order;
    bool sends_rows_once, is_self_timed;
    json_t *extra_body, *template_arguments, *media_limits;
    struct vllm_ramp ramp;
    struct text_list headers, goodput, metadata, adapters;

    const char *label, *metrics, *percentile_text, *result_dir, *result_name;
    bool saves, appends, detailed, wants_plots, profiles, resets_cache;
    struct number_list percentiles;

    const char *passed_on; /* a dummy field: these values are read from `arguments` as text */
    bool ignored;
    struct arguments arguments;

    const struct api *api;      /* the back end's */
    int64_t requests;           /* 0 for a whole trace */
    int64_t inputs;             /* in each request */
    json_t *image_sizes;        /* each "WxH" with its weight, or NULL */
    const char *temporary_file; /* or NULL */
    struct text_list run_words; /* ends with NULL */
    struct text_list notes;     /* what the user must know of the translation */
    struct text_store texts;
};

extern const struct option_table vllm_options;

/* Call vllm_flags_fini whatever it returns. */
bool vllm_flags_read(struct vllm_flags *flags, char *const *words, struct error *err);
bool vllm_flags_follow_inferencex(const struct vllm_flags *flags);
void vllm_flags_fini(struct vllm_flags *flags);

/* The last step of vllm_flags_read: fills `run_words`. */
bool vllm_flags_translate(struct vllm_flags *flags, struct error *err);
