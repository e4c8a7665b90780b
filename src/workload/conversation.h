/* The messages that one user and the server have exchanged so far. While a request is in flight,
 * only the worker that sends it may touch its conversation. */
#pragma once

#include "workload/request.h"

/* Zeroed, it has not begun. */
struct conversation {
    /* The text of every message, escaped for JSON. The reply in progress is appended to it. */
    struct buf text;
    struct request history; /* each message is one part, which is the next stretch of `text` */
    size_t history_bytes;
    bool has_turn;  /* whether `history` includes the latest turn yet */
    size_t item;    /* of its first request */
    int32_t turn;   /* requests so far; 0 before a new conversation */
    int32_t tokens; /* of the history, by the server's count */
};

/* Returns the whole history, ending in `turn`, whose text is generated and kept on the first call.
 */
const struct request *conversation_with_turn(struct conversation *conversation,
                                             const struct request *turn);
void conversation_fini(struct conversation *conversation);
