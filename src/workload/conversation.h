/* What one user and the server have said to each other so far. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* Zeroed, it has not begun. */
struct conversation {
    struct buf history;  /* escaped for JSON, with the reply in progress at its end */
    size_t prompt_bytes; /* of the history, as far as the latest request goes */
    size_t item;
    int32_t turn;   /* requests so far; 0 before a new conversation */
    int32_t tokens; /* of the history, by the server's count */
};

/* Where the text of the reply in progress is to be appended, escaped for JSON. */
static inline struct buf *conversation_reply_text(struct conversation *conversation) {
    return &conversation->history;
}

static inline void conversation_fini(struct conversation *conversation) {
    buf_fini(&conversation->history);
}
