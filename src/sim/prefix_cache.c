#include "sim/prefix_cache.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"

enum { BLOCK_TOKENS = 16, MOST_BLOCKS = 1 << 26 };

static bool next_token(struct span *text, struct span *token) {
    while (span_split(text, " \t\r\n", token))
        if (token->len)
            return true;
    return false;
}

int32_t sim_count_tokens(struct span text) {
    int32_t count = 0;
    for (struct span token; next_token(&text, &token);)
        count++;
    return count;
}

void prefix_cache_init(struct prefix_cache *cache, int64_t tokens) {
    cache->size = (size_t)min_i64(tokens / BLOCK_TOKENS, MOST_BLOCKS);
    cache->blocks = alloc_zeroed(cache->size, sizeof *cache->blocks);
}

int32_t prefix_cache_use(struct prefix_cache *cache, struct span text) {
    int32_t count = 0, cached = 0;
    uint64_t hash = 0;
    for (struct span token; cache->size && next_token(&text, &token);) {
        hash = random_hash(hash, token);
        if (++count % BLOCK_TOKENS)
            continue;
        uint64_t *block = &cache->blocks[hash % cache->size];
        if (*block == hash && cached == count - BLOCK_TOKENS)
            cached = count;
        *block = hash;
    }
    return cached;
}

void prefix_cache_fini(struct prefix_cache *cache) { free(cache->blocks); }
