/* What the files that turn vLLM's flags into those of `llmdyno run` share. */
#pragma once

#include "compat/vllm_flags.h"

#define ADD(flags, ...)                                           \
    (APPEND((flags)->run_words.items, (flags)->run_words.count) = \
         text_store_keep(&(flags)->texts, format_text(__VA_ARGS__)))
#define NOTE(flags, ...)                                  \
    (APPEND((flags)->notes.items, (flags)->notes.count) = \
         text_store_keep(&(flags)->texts, format_text(__VA_ARGS__)))

static inline const char *vllm_given(const struct vllm_flags *flags, const char *name,
                                     const char *fallback) {
    const struct setting *setting = settings_find(&flags->arguments.settings, name);
    return setting ? setting->text : fallback;
}

enum vllm_dataset_trait {
    READS_FILE = 1,
    IGNORES_EOS = 2,   /* even without --ignore-eos */
    GETS_TEMPLATE = 4, /* vLLM's client applies the chat template to its prompts */
    HAS_OWN_TIMES = 8, /* so the flags for a rate do not apply */
    CAN_SEND_EACH_ROW_ONCE = 16,
    HAS_AUDIO = 32,
};

struct vllm_dataset {
    const char *name;
    /* Adds the words for the prompts, and may lower `flags->requests`. */
    bool (*add)(struct vllm_flags *flags, struct error *err);
    unsigned traits;
    const char *backend; /* the only kind that can send it, or NULL */
};

bool vllm_add_random(struct vllm_flags *flags, struct error *err);
bool vllm_add_random_mm(struct vllm_flags *flags, struct error *err);
bool vllm_add_random_rerank(struct vllm_flags *flags, struct error *err);
bool vllm_add_prefix_repetition(struct vllm_flags *flags, struct error *err);

/* For the adapters and the sizes of images, of which each request gets one. */
bool vllm_add_classes(struct vllm_flags *flags, const struct vllm_dataset *dataset,
                      struct error *err);

bool vllm_add_sharegpt(struct vllm_flags *flags, struct error *err);
bool vllm_add_custom(struct vllm_flags *flags, struct error *err);
bool vllm_add_custom_media(struct vllm_flags *flags, struct error *err);
bool vllm_add_spec_bench(struct vllm_flags *flags, struct error *err);
bool vllm_add_timed_trace(struct vllm_flags *flags, struct error *err);
