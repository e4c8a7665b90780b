/* The results of the clients that descend from vLLM's benchmark_serving.py. */
#pragma once

#include "gate/result_set.h"

struct serving_client {
    enum definitions definitions;
    const char *e2e_key; /* what follows "mean_" and the like */
    /* What two results must share to be compared. */
    json_t *(*workload_of)(const json_t *result);
    /* Appends what tells a point apart, beside its rate and concurrency. */
    void (*add_label)(const json_t *result, struct buf *label);
    /* Marks the case invalid if requests failed. False for a result that cannot be read. */
    bool (*check)(json_t *one_case, const json_t *result, struct error *err);
};

extern const struct serving_client vllm_client, sglang_client;

/* The client that wrote a file, which holds a result, several lines of them or a list; or NULL. */
const struct serving_client *serving_client_of(const struct json_file *file);
/* Adds the file's results to `figures` as one case. Those with the same label are repeats. */
bool serving_results_add(json_t *figures, const char *case_name, const struct json_file *file,
                         struct error *err);
