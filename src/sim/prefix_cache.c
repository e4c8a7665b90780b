#include "sim/prefix_cache.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"

enum { MOST_BLOCKS = 1 << 26 };

struct cache_block {
    uint64_t hash; /* of a prompt up to this block's end */
    uint32_t older, newer, next_in_bucket;
};

static bool is_in_word(char byte) { return (unsigned char)byte > ' '; }

int32_t sim_count_tokens(struct span text) {
    int32_t count = text.len && is_in_word(text.at[0]);
    for (size_t i = 1; i < text.len; i++)
        count += is_in_word(text.at[i]) > is_in_word(text.at[i - 1]);
    return count;
}

/* Takes a block off `text` and into `hash`, whatever white space lies between its words. False if
 * less than a block is left. Word ends are too irregular to branch on. */
static bool hash_block(struct span *text, uint64_t *hash) {
    const uint64_t prime = UINT64_C(0x100000001b3);
    size_t used = 0;
    int words = 0;
    uint64_t sum = *hash;
    bool was_in_word = false;
    for (; used < text->len && words < CACHE_BLOCK_TOKENS; used++) {
        bool in_word = is_in_word(text->at[used]);
        uint64_t byte = (unsigned char)text->at[used] & -(uint64_t)in_word;
        sum = (sum ^ byte) * (1 + (uint64_t)(in_word | was_in_word) * (prime - 1));
        words += was_in_word & !in_word;
        was_in_word = in_word;
    }
    if (was_in_word)
        sum *= prime;
    *text = span_after(*text, used);
    *hash = random_next(&(struct random){sum});
    return words + was_in_word == CACHE_BLOCK_TOKENS;
}

void prefix_cache_init(struct prefix_cache *cache, int64_t tokens) {
    uint32_t capacity = (uint32_t)min_i64(tokens / CACHE_BLOCK_TOKENS, MOST_BLOCKS);
    *cache = (struct prefix_cache){alloc_zeroed(capacity + 1, sizeof *cache->blocks),
                                   alloc_zeroed(capacity, sizeof *cache->buckets),
                                   .capacity_blocks = capacity};
}

/* The link to the block with this hash, which holds 0 if there is none. */
static uint32_t *link_to(const struct prefix_cache *cache, uint64_t hash) {
    uint32_t *link = &cache->buckets[hash % cache->capacity_blocks];
    while (*link && cache->blocks[*link].hash != hash)
        link = &cache->blocks[*link].next_in_bucket;
    return link;
}

static void take_out_of_order(struct cache_block *blocks, uint32_t block) {
    blocks[blocks[block].older].newer = blocks[block].newer;
    blocks[blocks[block].newer].older = blocks[block].older;
}

static void put_behind(struct cache_block *blocks, uint32_t block, uint32_t newer) {
    blocks[block].newer = newer;
    blocks[block].older = blocks[newer].older;
    blocks[blocks[newer].older].newer = block;
    blocks[newer].older = block;
}

static uint32_t evict_oldest(struct prefix_cache *cache) {
    uint32_t block = cache->blocks[0].newer;
    take_out_of_order(cache->blocks, block);
    *link_to(cache, cache->blocks[block].hash) = cache->blocks[block].next_in_bucket;
    return block;
}

static uint32_t add_block(struct prefix_cache *cache, uint64_t hash) {
    uint32_t block =
        cache->used_blocks < cache->capacity_blocks ? ++cache->used_blocks : evict_oldest(cache);
    cache->blocks[block] = (struct cache_block){.hash = hash};
    return *link_to(cache, hash) = block;
}

int32_t prefix_cache_use(struct prefix_cache *cache, struct span text) {
    int32_t cached = 0;
    uint64_t hash = 0;
    uint32_t previous = 0;
    /* A prompt that is longer than the cache keeps its beginning. */
    for (uint32_t count = 0; count < cache->capacity_blocks && hash_block(&text, &hash); count++) {
        uint32_t block = *link_to(cache, hash);
        if (block) {
            take_out_of_order(cache->blocks, block);
            cached += CACHE_BLOCK_TOKENS;
        } else {
            block = add_block(cache, hash);
        }
        /* A block is always older than the one before it, so no prefix gets a hole. */
        put_behind(cache->blocks, block, previous);
        previous = block;
    }
    return cached;
}

void prefix_cache_fini(struct prefix_cache *cache) {
    free(cache->blocks);
    free(cache->buckets);
}
