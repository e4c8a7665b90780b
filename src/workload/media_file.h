/* The image and audio files that a data set names or holds, kept as they will be sent. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "workload/request.h"

struct media_file {
    enum part_kind kind;
    const char *media_type;
    size_t at, len;   /* in the store's bytes */
    int64_t audio_ns; /* 0 unless the file shows it */
    uint64_t digest;
};

/* Zeroed, it is empty. */
struct media_store {
    struct buf bytes;
    struct media_file *files;
    size_t count;
    json_t *index_by_path; /* so that a file which many rows name is held once */
};

struct media_rules {
    const char *beside; /* a relative path starts at this file's folder */
    bool in_base64;
};

/* `source` is a path, a file: or data: URL, or bare base64. Gives the file's index. */
bool media_store_add(struct media_store *store, const char *source, const struct media_rules *rules,
                     uint32_t *index, struct error *err);
void media_store_fini(struct media_store *store);

static inline struct span media_store_bytes(const struct media_store *store,
                                            const struct media_file *file) {
    return (struct span){store->bytes.at + file->at, file->len};
}

/* Sets the kind, the type and any length from the file's content. False for another format. */
bool media_file_recognise(struct span bytes, struct media_file *file);
/* Whether a server, and not llmdyno, would have to get the file. */
bool media_source_is_remote(struct span source);
/* Whether `source` has the suffix of an image or of audio, and is a file from `beside`'s folder. */
bool media_source_is_beside(const char *source, const char *beside);
