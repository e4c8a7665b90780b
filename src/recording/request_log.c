/* A record is taken as words. Most are as in the record before, and the rest near it once its times
 * count from its start. So each is stored as a mask of the words that changed, and their changes in
 * seven bits per byte. */
#include "recording/request_log.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum {
    WORDS = sizeof(struct request_record) / sizeof(uint64_t),
    FIRST_MOMENT = offsetof(struct request_record, sent_ns) / sizeof(uint64_t),
    MOST_RECORD_BYTES = sizeof(uint64_t) + (size_t)WORDS * 10,
    CHUNK_BYTES = 32768,
};
static_assert(WORDS <= 64, "the mask has one bit per word");

struct log_chunk {
    struct log_chunk *next;
    size_t used_bytes;
    unsigned char bytes[CHUNK_BYTES];
};

static uint64_t word_at(const struct request_record *record, size_t index) {
    uint64_t word;
    memcpy(&word, (const char *)record + index * sizeof word, sizeof word);
    return word;
}

static void set_word(struct request_record *record, size_t index, uint64_t word) {
    memcpy((char *)record + index * sizeof word, &word, sizeof word);
}

/* A time of 0 never came, and stays 0. Any other is odd. */
static uint64_t to_offset(uint64_t at_ns, uint64_t start_ns) {
    return at_ns ? 2 * (at_ns - start_ns) + 1 : 0;
}

static uint64_t from_offset(int64_t offset, uint64_t start_ns) {
    return offset ? start_ns + (uint64_t)(offset >> 1) : 0;
}

void request_log_add(struct request_log *log, const struct request_record *request) {
    if (!log->last || log->last->used_bytes + MOST_RECORD_BYTES > CHUNK_BYTES) {
        struct log_chunk *chunk = must(malloc(sizeof *chunk));
        chunk->next = NULL;
        chunk->used_bytes = 0;
        if (log->last)
            log->last->next = chunk;
        else
            log->first = chunk;
        log->last = chunk;
    }
    uint64_t mask = 0;
    unsigned char *start = log->last->bytes + log->last->used_bytes, *at = start + sizeof mask;
    for (size_t i = 0; i < WORDS; i++) {
        uint64_t word = word_at(request, i);
        if (i >= FIRST_MOMENT && i < FIRST_MOMENT + RECORD_MOMENTS)
            word = to_offset(word, (uint64_t)request->start_ns);
        uint64_t change = word - word_at(&log->previous, i);
        if (!change)
            continue;
        set_word(&log->previous, i, word);
        mask |= UINT64_C(1) << i;
        for (change = change << 1 ^ -(change >> 63); change >= 0x80; change >>= 7)
            *at++ = (unsigned char)(change | 0x80);
        *at++ = (unsigned char)change;
    }
    memcpy(start, &mask, sizeof mask);
    log->last->used_bytes += (size_t)(at - start);
    log->count++;
}

const struct request_record *request_log_next(const struct request_record *record) {
    struct request_cursor *cursor = (struct request_cursor *)record;
    if (cursor->chunk && cursor->used_bytes == cursor->chunk->used_bytes) {
        cursor->chunk = cursor->chunk->next;
        cursor->used_bytes = 0;
    }
    if (!cursor->chunk)
        return NULL;
    uint64_t mask;
    const unsigned char *at = cursor->chunk->bytes + cursor->used_bytes;
    memcpy(&mask, at, sizeof mask);
    for (size_t i = 0; i < RECORD_MOMENTS; i++)
        set_word(&cursor->record, FIRST_MOMENT + i, (uint64_t)cursor->offsets_ns[i]);
    for (at += sizeof mask; mask; mask &= mask - 1) {
        uint64_t change = *at & 0x7f;
        for (int shift = 7; *at++ & 0x80; shift += 7)
            change |= (uint64_t)(*at & 0x7f) << shift;
        size_t index = (size_t)__builtin_ctzll(mask);
        set_word(&cursor->record, index, word_at(record, index) + (change >> 1 ^ -(change & 1)));
    }
    for (size_t i = 0; i < RECORD_MOMENTS; i++) {
        cursor->offsets_ns[i] = (int64_t)word_at(record, FIRST_MOMENT + i);
        set_word(&cursor->record, FIRST_MOMENT + i,
                 from_offset(cursor->offsets_ns[i], (uint64_t)record->start_ns));
    }
    cursor->used_bytes = (size_t)(at - cursor->chunk->bytes);
    return record;
}

const struct request_record *request_log_first(const struct request_log *log,
                                               struct request_cursor *cursor) {
    *cursor = (struct request_cursor){.chunk = log->first};
    return request_log_next(&cursor->record);
}

static void free_until(struct request_log *log, const struct log_chunk *kept) {
    while (log->first != kept) {
        struct log_chunk *chunk = log->first;
        log->first = chunk->next;
        free(chunk);
    }
}

void request_log_merge(struct request_log *log, struct request_log *parts, size_t count) {
    if (count == 1 && !log->count) {
        *log = *parts;
        *parts = (struct request_log){0};
        return;
    }
    struct request_cursor *cursors = alloc_zeroed(count, sizeof *cursors);
    for (size_t i = 0; i < count; i++)
        request_log_first(&parts[i], &cursors[i]);
    for (;;) {
        size_t next = count;
        for (size_t i = 0; i < count; i++)
            if (cursors[i].chunk &&
                (next == count || cursors[i].record.done_ns < cursors[next].record.done_ns))
                next = i;
        if (next == count)
            break;
        request_log_add(log, &cursors[next].record);
        request_log_next(&cursors[next].record);
        free_until(&parts[next], cursors[next].chunk);
    }
    memset(parts, 0, count * sizeof *parts);
    free(cursors);
}

void request_log_fini(struct request_log *log) {
    free_until(log, NULL);
    *log = (struct request_log){0};
}
