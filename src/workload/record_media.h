/* Places a record's images and audio in its row. A file goes where a placeholder such as <image>
 * stands, or else before the user's first text. The row's text has a gap for each. */
#pragma once

#include "workload/record.h"

/* The files of one kind that a record's own columns give. */
struct file_queue {
    uint32_t *files;
    size_t count, taken;
    bool has_places; /* the messages say where each goes */
};

struct record_media {
    struct dataset_builder *builder;
    struct file_queue queues[2]; /* of images, and of audio */
    bool has_local_parts;        /* content parts or messages that name files */
    bool has_empty_column;       /* one that is meant for files */
    struct error *err;
};

/* Reads the files of the record's media columns. Call record_media_fini whatever it returns. */
bool record_media_take(struct record_media *media, struct record *record);
/* Once the record is resolved: checks its placeholders against its files. */
bool record_media_match(struct record_media *media, const struct record *record);
void record_media_fini(struct record_media *media);

static inline bool record_media_is_any(const struct record_media *media) {
    return media->queues[0].count || media->queues[1].count || media->has_local_parts;
}

/* Where a row's first text begins, or NO_SALT_PLACE, and where its last ends. */
struct text_bounds {
    uint32_t begin, end;
};

/* Appends the user's only text. */
void record_media_add_text(struct record_media *media, struct span text);
/* Appends a user's message as chat has it, and extends `texts`. If the row has no text yet, the
 * message opens with one, even an empty one, so that the salt can go before any file. */
bool record_media_add_message(struct record_media *media, const struct file_message *message,
                              struct text_bounds *texts);
/* How many content parts of a row's JSON hold a file or its address. Video counts as images. */
uint32_t record_media_count_parts(struct span json, enum part_kind kind);
