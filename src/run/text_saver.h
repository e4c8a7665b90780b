/* Writes one point's lines of texts.jsonl, on a thread that no request waits for. */
#pragma once

#include <uv.h>

#include "api/exchange.h"
#include "store/folder.h"

struct text_saver {
    const struct folder *folder;
    int64_t point_index;
    uv_thread_t thread;
    uv_mutex_t lock; /* of the next four */
    struct exchange *first, **end;
    size_t waiting_bytes;
    bool is_ending;
    int64_t dropped;
    struct error problem;
    bool has_failed;
};

/* The saver must not move. If this succeeds, call text_saver_end once nothing uses `sink`. */
bool text_saver_begin(struct text_saver *saver, const struct folder *folder, int64_t point_index,
                      struct exchange_sink *sink, struct error *err);
/* Waits for the last line, and warns of any that are missing. */
void text_saver_end(struct text_saver *saver);
