/* How the simulated engine words its replies on each route. */
#pragma once

#include "sim/peer.h"

#define TOKEN_TEXT " simulated"

/* Each function appends to `text`. A route without `add_token` generates nothing. */
struct format {
    const char *path, *prompt_key;
    bool has_chat_template;
    void (*add_opening)(const struct peer *peer, struct buf *text); /* of a stream; may be NULL */
    /* The events of the latest token, and after the last one those that end the stream. */
    void (*add_token)(const struct peer *peer, struct buf *text);
    void (*add_whole)(const struct peer *peer, struct buf *text);
};

extern const struct format responses_format, messages_format, rerank_format, embeddings_format,
    transcription_format;

/* The latest `count` tokens, as the inside of a string. With a schema, the whole reply is JSON. */
void format_add_text(const struct peer *peer, int32_t count, struct buf *text);
