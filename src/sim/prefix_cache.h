/* The simulated tokenizer, which takes a word for a token, and a cache of blocks of them. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

struct prefix_cache {
    uint64_t *blocks; /* each is the hash of a prompt up to a block's end; a newer one evicts it */
    size_t size;
};

void prefix_cache_init(struct prefix_cache *cache, int64_t tokens);
int32_t sim_count_tokens(struct span text);
/* Returns how many leading tokens were cached, and caches the rest. */
int32_t prefix_cache_use(struct prefix_cache *cache, struct span text);
void prefix_cache_fini(struct prefix_cache *cache);
