/* What `report --slowest` says of one run: its stalls and slowest requests, with the server's log.
 */
#pragma once

#include <jansson.h>

#include "analysis/result.h"
#include "analysis/slowest.h"
#include "store/server_log.h"

struct explained_request {
    const struct slow_request *slow;
    enum slow_kind kind;
    struct request_id id;
};

struct explanation {
    const char *folder;
    struct result result; /* without its points */
    struct slowest slowest;
    struct explained_request *requests;
    size_t request_count;
    struct log_query *logs; /* one for each stall, and then one for each request */
    enum log_state log_state;
};

/* Call explanation_fini whatever it returns. */
bool explanation_read(struct explanation *explanation, const char *folder, size_t most,
                      struct error *err);
double explanation_unix_s(const struct explanation *explanation, int64_t at_ns);
void explanation_fini(struct explanation *explanation);

void explanation_write(const struct explanation *explanation, struct buf *out);
json_t *explanation_to_json(const struct explanation *explanation);
