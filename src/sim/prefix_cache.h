/* The simulated tokenizer, which takes a word for a token, and a cache of blocks of them. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

enum { CACHE_BLOCK_TOKENS = 16 };

/* Loses nothing while there is room. Then it evicts the least recently used prompt's blocks, last
 * block first, as vLLM does. */
struct prefix_cache {
    struct cache_block *blocks; /* blocks[0] holds nothing, and joins the ends of the age order */
    uint32_t *buckets;          /* the first block of each hash chain, or 0 */
    uint32_t capacity_blocks, used_blocks;
};

void prefix_cache_init(struct prefix_cache *cache, int64_t tokens);
int32_t sim_count_tokens(struct span text);
/* Returns how many leading tokens were cached, and caches the rest. */
int32_t prefix_cache_use(struct prefix_cache *cache, struct span text);
void prefix_cache_fini(struct prefix_cache *cache);
