#include "sim/media.h"

#include <inttypes.h>
#include <png.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/random.h"
#include "workload/media_file.h"

enum {
    PATCH_PIXELS = 32,
    AUDIO_TOKEN_NS = 40 * NS_PER_MS,
    UNMEASURED_TOKENS = 256, /* of a file whose size or length is not read */
    HASHED_BYTES = 4096,
    MOST_TOKENS = 1 << 17,
};

static void add_tokens(struct span file, int64_t tokens, struct buf *words) {
    /* Hashing megabytes would hold up every stream, so only the two ends tell files apart. */
    size_t len = (size_t)min_i64((int64_t)file.len, HASHED_BYTES);
    uint64_t hash = random_hash(file.len, (struct span){file.at, len});
    buf_printf(words, "%" PRIx64 " ", random_hash(hash, span_after(file, file.len - len)));
    for (int64_t i = 1; i < min_i64(tokens > 0 ? tokens : UNMEASURED_TOKENS, MOST_TOKENS); i++)
        buf_add_text(words, "media ");
}

void sim_media_add_audio(struct span file, struct buf *words) {
    struct media_file facts = {0};
    media_file_recognise(file, &facts);
    add_tokens(file, (facts.audio_ns + AUDIO_TOKEN_NS - 1) / AUDIO_TOKEN_NS, words);
}

static int64_t patches(const char *big_endian_pixels) {
    return ((int64_t)png_get_uint_32((png_const_bytep)big_endian_pixels) + PATCH_PIXELS - 1) /
           PATCH_PIXELS;
}

static void add_image(struct span encoded, struct buf *words) {
    enum { WIDTH_AT = 16, HEIGHT_AT = 20, HEAD_BYTES = 24, HEAD_CHARACTERS = 32 };
    struct buf head = {0};
    bool is_png = encoded.len >= HEAD_CHARACTERS &&
                  base64_decode((struct span){encoded.at, HEAD_CHARACTERS}, &head) &&
                  head.len == HEAD_BYTES && span_starts(buf_span(&head), "\x89PNG");
    add_tokens(encoded, is_png ? patches(head.at + WIDTH_AT) * patches(head.at + HEIGHT_AT) : 0,
               words);
    buf_fini(&head);
}

bool sim_media_add_member(struct span key, struct json_scan *scan, struct buf *words) {
    if (!span_is_among(key, "image_url source input_audio"))
        return false;
    struct span value = json_scan_raw(scan);
    struct span encoded =
        span_starts(value, "{") ? json_text_among(value, "url data") : json_unquoted(value);
    const char *comma = span_starts(encoded, "data:") ? memchr(encoded.at, ',', encoded.len) : NULL;
    encoded = span_after(encoded, comma ? (size_t)(comma + 1 - encoded.at) : 0);
    if (!span_is(key, "input_audio")) {
        add_image(encoded, words);
        return true;
    }
    struct buf file = {0};
    base64_decode(encoded, &file);
    sim_media_add_audio(buf_span(&file), words);
    buf_fini(&file);
    return true;
}
