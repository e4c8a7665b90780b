/* The simulated engine's prefix cache. Lengths are in blocks of 16 tokens. */
#include "base/random.h"
#include "sim/prefix_cache.h"

#include "unit.h"

enum { BLOCK_TOKENS = 16 };

static struct prefix_cache cache_of(int64_t blocks) {
    struct prefix_cache cache;
    prefix_cache_init(&cache, blocks * BLOCK_TOKENS);
    return cache;
}

/* Sends a document's beginning, and returns how much of it was cached. */
static int send_prompt(struct prefix_cache *cache, int document, int blocks) {
    struct buf text = {0};
    for (int token = 0; token < blocks * BLOCK_TOKENS + 3; token++)
        buf_printf(&text, "%d ", token ? token : document);
    int32_t cached_tokens = prefix_cache_use(cache, buf_span(&text));
    buf_fini(&text);
    return cached_tokens / BLOCK_TOKENS;
}

TEST(a_cache_that_is_just_full_has_lost_nothing) {
    struct prefix_cache cache = cache_of(7500);
    for (int round = 0; round < 3; round++)
        for (int document = 0; document < 3; document++)
            assert_int_equal(send_prompt(&cache, document, 2500), round ? 2500 : 0);
    prefix_cache_fini(&cache);
}

TEST(the_least_recently_used_prompt_loses_its_end) {
    struct prefix_cache cache = cache_of(20);
    send_prompt(&cache, 0, 10);
    send_prompt(&cache, 1, 10);
    send_prompt(&cache, 0, 10);
    send_prompt(&cache, 2, 4);
    assert_int_equal(send_prompt(&cache, 0, 10), 10);
    assert_int_equal(send_prompt(&cache, 1, 10), 6);
    prefix_cache_fini(&cache);
}

TEST(a_prompt_longer_than_the_cache_keeps_its_beginning) {
    for (int capacity = 0; capacity < 4; capacity++) {
        struct prefix_cache cache = cache_of(capacity);
        send_prompt(&cache, 0, 10);
        assert_int_equal(send_prompt(&cache, 0, 10), capacity);
        prefix_cache_fini(&cache);
    }
}

TEST(it_agrees_with_a_plain_model) {
    enum { DOCUMENTS = 8, LONGEST = 12, CAPACITY = 30 };
    struct prefix_cache cache = cache_of(CAPACITY);
    struct random random = random_keyed(1, 0);
    int held[DOCUMENTS] = {0}, used_at[DOCUMENTS][LONGEST] = {0}, total = 0;
    for (int now = 1; now < 3000; now++) {
        int document = (int)random_below(&random, DOCUMENTS);
        int blocks = 1 + (int)random_below(&random, LONGEST);
        assert_int_equal(send_prompt(&cache, document, blocks),
                         held[document] < blocks ? held[document] : blocks);
        for (int block = 0; block < blocks; block++)
            used_at[document][block] = now;
        for (; held[document] < blocks; held[document]++)
            total++;
        for (; total > CAPACITY; total--) {
            int oldest = document;
            for (int other = 0; other < DOCUMENTS; other++)
                if (held[other] &&
                    used_at[other][held[other] - 1] < used_at[oldest][held[oldest] - 1])
                    oldest = other;
            held[oldest]--;
        }
    }
    prefix_cache_fini(&cache);
}

RUN_TESTS(CASE(a_cache_that_is_just_full_has_lost_nothing),
          CASE(the_least_recently_used_prompt_loses_its_end),
          CASE(a_prompt_longer_than_the_cache_keeps_its_beginning),
          CASE(it_agrees_with_a_plain_model))
