/* The window and the counts in another client's result file, such as InferenceX's. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct client_result {
    int64_t start_unix_ns, end_unix_ns;
    double requests, input_tokens, output_tokens; /* NaN if absent */
};

bool client_result_read(struct client_result *result, const char *path, struct error *err);
