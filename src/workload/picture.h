/* Synthetic images. Each row of the PNG is stored as its difference from the row above, so a new
 * first row changes every pixel. All the other rows are compressed and encoded once. */
#pragma once

#include "workload/options.h"
#include "workload/request.h"

struct picture {
    struct image_size size;
    struct buf header;      /* the signature and IHDR */
    struct buf shared;      /* in base64: a chunk with the compressed rows below the first */
    struct buf shared_rest; /* their last bytes, which base64 would have had to pad */
    uint32_t shared_adler;
};

void picture_init(struct picture *picture, struct image_size size);
/* Adds an image to the last message. Its pixels depend only on `key` and the size. */
void picture_add(const struct picture *picture, uint64_t key, struct request *request);
void picture_fini(struct picture *picture);
