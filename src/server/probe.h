/* Generations of a few tokens, which prove readiness and find out what a server takes. */
#pragma once

#include "server/server.h"

/* Finds the best request that generates, and keeps it as the server's template. */
enum readiness probe_requests(struct server *server, int64_t deadline_ns, struct error *err);
enum { LENGTH_PROBE_TOKENS = 32 };

/* Sets `length_probe_tokens`, on a route that may accept ignore_eos and then drop it. */
void probe_fixed_length(struct server *server);
/* Waits for one generation, which queues behind whatever the server is still working on. */
void probe_until_drained(struct server *server, int64_t deadline_ns);

/* The functions of a token_counter; `server` is a struct server. */
bool probe_count_prompt(void *server, struct span text, int32_t *tokens, struct error *err);
bool probe_count_request(void *server, const struct request *request, int32_t *tokens,
                         struct error *err);
bool probe_count_text(void *server, struct span text, int32_t *tokens, struct error *err);
bool probe_count_turns(void *server, const struct span texts[3], int32_t *tokens,
                       struct error *err);
