/* A server's bytes, through HTTP, server-sent events and every dialect to a request's outcome. */
#include <stdlib.h>

#include "api/reply.h"
#include "base/random.h"
#include "net/http.h"

#include "fuzz.h"

struct exchange {
    struct http_reader reader;
    struct reply reply;
    struct transcript transcript;
};

static void on_body(void *owner, struct span bytes) {
    struct exchange *exchange = owner;
    reply_feed(&exchange->reply, exchange->reader.status, bytes, 1);
}

/* In reads of up to `most_bytes`, or with 0 in one. */
static void receive(struct exchange *exchange, const struct api *api, struct span input,
                    uint32_t most_bytes) {
    *exchange = (struct exchange){.reader = {.on_body = on_body, .owner = exchange}};
    http_begin(&exchange->reader, HTTP_READS_REPLY);
    reply_begin(
        &exchange->reply,
        &(struct api_choices){.api = api, .schema = json_true(), .asks_for_several = input.len % 2},
        0);
    exchange->reply.transcript = &exchange->transcript;
    struct random random = {random_hash(0, input)};
    enum http_progress progress = HTTP_INCOMPLETE;
    while (input.len && progress == HTTP_INCOMPLETE) {
        size_t len = most_bytes ? 1 + random_below(&random, most_bytes) : input.len;
        len = len < input.len ? len : input.len;
        char *read = fuzz_isolate((struct span){input.at, len});
        progress = http_feed(&exchange->reader, &(struct span){read, len});
        free(read);
        input = span_after(input, len);
    }
    enum outcome transport = progress == HTTP_BROKEN ? OUTCOME_MALFORMED : OUTCOME_OK;
    if (progress == HTTP_INCOMPLETE && http_feed_end(&exchange->reader) != HTTP_COMPLETE)
        transport = OUTCOME_RESET;
    reply_end(&exchange->reply,
              &(struct reply_ending){exchange->reader.status, transport, "broken", "/", 0, 1});
}

static void release(struct exchange *exchange) {
    reply_fini(&exchange->reply);
    transcript_fini(&exchange->transcript);
}

static void require_sense(const struct reply *reply) {
    struct reply_counts counts = reply->counts;
    REQUIRE(counts.output_tokens >= UNKNOWN_COUNT && counts.hidden_tokens >= 0);
    REQUIRE(counts.decoding.tokens == 0 ||
            (counts.decoding.tokens > 0 && counts.decoding.tokens < counts.output_tokens));
    REQUIRE(reply->outcome != OUTCOME_OK || reply->has_output);
}

static void require_same_words(struct transcript *a, struct transcript *b) {
    transcript_drop_broken_calls(a);
    transcript_drop_broken_calls(b);
    REQUIRE(!strcmp(buf_text(&a->text), buf_text(&b->text)) && a->call_count == b->call_count);
    for (size_t i = 0; i < a->call_count; i++)
        REQUIRE(!strcmp(buf_text(&a->calls[i].arguments), buf_text(&b->calls[i].arguments)));
}

static void require_same(struct exchange *whole, struct exchange *split) {
    const struct reply *a = &whole->reply, *b = &split->reply;
    struct reply_counts counts = a->counts, others = b->counts;
    REQUIRE(whole->reader.status == split->reader.status && a->outcome == b->outcome);
    REQUIRE(a->json == b->json);
    REQUIRE(a->finish == b->finish && a->events == b->events &&
            a->token_estimate == b->token_estimate);
    REQUIRE(!memcmp(&a->usage, &b->usage, sizeof a->usage));
    REQUIRE(counts.output_tokens == others.output_tokens &&
            counts.decoding.tokens == others.decoding.tokens);
    require_same_words(&whole->transcript, &split->transcript);
}

static void fuzz_dialect(const struct api *api, struct span input) {
    static const uint32_t read_sizes[] = {1, 90};
    struct exchange whole, split;
    receive(&whole, api, input, 0);
    require_sense(&whole.reply);
    for (size_t i = 0; i < COUNT_OF(read_sizes); i++) {
        receive(&split, api, input, read_sizes[i]);
        require_same(&whole, &split);
        release(&split);
    }
    release(&whole);
}

void fuzz_one(struct span input) {
    for (const struct api *const *api = apis; *api; api++)
        fuzz_dialect(*api, input);
}
