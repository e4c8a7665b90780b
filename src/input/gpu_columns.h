/* Which of a power log's columns name a GPU, and which rows they give to each. */
#pragma once

#include "input/mixed_gpus.h"

struct logged_gpu {
    struct row_list list; /* in the file's order */
    size_t named_in;      /* the number of a row that has all of its labels */
    int64_t first_ns, last_ns;
    bool has_meter;
};

struct logged_gpus {
    const struct power_rows *rows;
    struct logged_gpu *items;
    size_t count;
    size_t *keys; /* the columns whose labels, together, name a GPU */
    size_t key_count;
    /* For each role, the column with the most distinct labels, or NULL. */
    const struct label_column *best[LABEL_UNKNOWN];
};

/* `by_model` also tells GPUs apart by their names. Call logged_gpus_fini even if this fails. */
bool logged_gpus_init(struct logged_gpus *gpus, const struct power_rows *rows, bool by_model,
                      struct error *err);
void logged_gpus_fini(struct logged_gpus *gpus);

/* 3 for "3", "GPU 3" or "cuda:3"; -1 for a label that is not an index. */
int gpu_index_in(const char *label);

static inline const char *gpu_label(const struct logged_gpus *gpus, const struct logged_gpu *gpu,
                                    enum label_role role) {
    return label_text(gpus->best[role], gpu->named_in);
}

/* A column called "uuid" may hold the UUID of a run, not of a GPU. */
static inline bool is_gpu_uuid(const char *label) { return !strncasecmp(label, "GPU-", 4); }
