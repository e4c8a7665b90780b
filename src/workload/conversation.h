/* The messages that one user and the server have exchanged so far. While a request is in flight,
 * only the worker that sends it may touch its conversation. */
#pragma once

#include "workload/request.h"

/* Zeroed, it has not begun. */
struct conversation {
    /* The text of every message, escaped for JSON. The reply in progress is appended to it. */
    struct buf text;
    struct past_message {
        enum speaker speaker;
        size_t end; /* in `text` */
    } * messages;
    size_t message_count;
    bool has_turn;  /* whether `messages` includes the latest turn yet */
    size_t item;    /* of its first request */
    int32_t turn;   /* requests so far; 0 before a new conversation */
    int32_t tokens; /* of the history, by the server's count */
};

/* Closes the last reply, or at the first turn forgets everything, and adds `turn`'s messages. */
void conversation_add_turn(struct conversation *conversation, const struct request *turn);
/* Adds the whole history to `request`, which borrows its text. */
void conversation_recall(const struct conversation *conversation, struct request *request);
void conversation_fini(struct conversation *conversation);
