#include "workload/picture.h"

#include <png.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/base64.h"
#include "base/memory.h"

enum {
    CHANNELS = 3,
    /* A pixel is its column's tint plus the scene's relief, and the two cannot overflow a byte. */
    LEAST_TINT = 104,
    TINT_RANGE = 48,
    MOST_RELIEF = 103,
    TINT_SPANS = 8,
    HEADER_BYTES = 33,
    CHUNK_FRAME_BYTES = 12,
    ZLIB_HEADER_BYTES = 2,
    ADLER_BYTES = 4,
};

static size_t row_bytes(struct image_size size) { return CHANNELS * (size_t)size.width; }

/* From -1 to 1. */
static float lattice_value(uint64_t layer, int32_t x, int32_t y) {
    uint64_t bits = random_next(&(struct random){layer << 48 | (uint64_t)y << 24 | (uint64_t)x});
    return (float)(bits >> 40) / (1 << 23) - 1;
}

static float blend(float from, float to, float share) {
    return from + (to - from) * share * share * (3 - 2 * share);
}

/* Adds one row of smooth noise, whose features are `cell` pixels across. */
static void add_noise(float *row, int32_t width, int32_t y, uint64_t layer, int32_t cell,
                      float strength) {
    float down = (float)(y % cell) / (float)cell, right = 0;
    for (int32_t column = 0; (column - 1) * cell < width; column++) {
        float left = right;
        right = strength * blend(lattice_value(layer, column, y / cell),
                                 lattice_value(layer, column, y / cell + 1), down);
        for (int32_t i = 0, x = (column - 1) * cell; column && i < cell && x < width; i++, x++)
            row[x] += blend(left, right, (float)i / (float)cell);
    }
}

/* As in a photograph, there is detail at every scale, more of it in brightness than in colour, and
 * some grain. `planes` is scratch for four rows. */
static void draw_relief(int32_t width, int32_t y, float *planes, unsigned char *pixels) {
    memset(planes, 0, (CHANNELS + 1) * (size_t)width * sizeof *planes);
    uint64_t layer = 0;
    float strength = 56;
    for (int32_t cell = 256; cell > 2; cell /= 2) {
        add_noise(planes, width, y, ++layer, cell, strength);
        for (int channel = 1; cell >= 128 && channel <= CHANNELS; channel++)
            add_noise(planes + (ptrdiff_t)channel * width, width, y, ++layer, cell, strength / 2);
        strength *= 0.6F;
    }
    for (int32_t x = 0; x < width; x++) {
        float brightness = planes[x] + 1.5F * lattice_value(0, x, y);
        for (int channel = 1; channel <= CHANNELS; channel++)
            *pixels++ = (unsigned char)clamp_i64(
                (int64_t)(brightness + planes[channel * width + x]), -MOST_RELIEF, MOST_RELIEF);
    }
}

static void keep_output(png_structp png, png_bytep bytes, size_t len) {
    buf_add(png_get_io_ptr(png), (struct span){(const char *)bytes, len});
}

/* Writes the header of a file. libpng aborts on an error, and only a lack of memory can be one. */
static png_structp begin_png(struct image_size size, struct buf *file) {
    png_structp png = must(png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL));
    png_infop info = must(png_create_info_struct(png));
    png_set_write_fn(png, file, keep_output, NULL);
    png_set_IHDR(png, info, (png_uint_32)size.width, (png_uint_32)size.height, 8,
                 PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    png_set_filter(png, PNG_FILTER_TYPE_DEFAULT, PNG_FILTER_UP);
    png_set_compression_level(png, Z_BEST_SPEED);
    png_write_info(png, info);
    png_destroy_info_struct(png, &info);
    return png;
}

/* Gives the zlib stream of a PNG of the relief. */
static struct buf compress_relief(struct image_size size) {
    struct buf file = {0}, stream = {0};
    float *planes = alloc_zeroed((CHANNELS + 1) * (size_t)size.width, sizeof *planes);
    unsigned char *pixels = alloc_zeroed(row_bytes(size), 1);
    png_structp png = begin_png(size, &file);
    for (int32_t y = 0; y < size.height; y++) {
        draw_relief(size.width, y, planes, pixels);
        png_write_row(png, pixels);
    }
    png_destroy_write_struct(&png, NULL);
    for (size_t at = HEADER_BYTES, len; at < file.len; at += CHUNK_FRAME_BYTES + len) {
        len = png_get_uint_32((png_const_bytep)file.at + at);
        buf_add(&stream, (struct span){file.at + at + 8, len});
    }
    free(pixels);
    free(planes);
    buf_fini(&file);
    return stream;
}

static void add_big_endian(struct buf *out, uint32_t value) {
    png_save_uint_32((png_bytep)buf_reserve(out, sizeof value), value);
    out->len += sizeof value;
}

static void add_chunk(struct buf *out, const char *name, struct span data) {
    add_big_endian(out, (uint32_t)data.len);
    size_t start = out->len;
    buf_add_text(out, name);
    buf_add(out, data);
    add_big_endian(out, (uint32_t)crc32_z(0, (Bytef *)out->at + start, out->len - start));
}

void picture_init(struct picture *picture, struct image_size size) {
    *picture = (struct picture){.size = size};
    png_structp png = begin_png(size, &picture->header);
    png_destroy_write_struct(&png, NULL);

    struct buf stream = compress_relief((struct image_size){size.width, size.height - 1}),
               chunk = {0};
    struct span rows = {(char *)must(stream.at) + ZLIB_HEADER_BYTES,
                        stream.len - ZLIB_HEADER_BYTES - ADLER_BYTES};
    struct span aligned = {rows.at, rows.len - rows.len % 3};
    picture->shared_adler = png_get_uint_32((png_const_bytep)rows.at + rows.len);
    add_chunk(&chunk, "IDAT", aligned);
    base64_add(&picture->shared, buf_span(&chunk));
    buf_add(&picture->shared_rest, span_after(rows, aligned.len));
    buf_fini(&chunk);
    buf_fini(&stream);
}

/* The first row, after the byte that says that it is not filtered: a gradient of random tints. */
static void add_first_row(struct image_size size, uint64_t key, struct buf *out) {
    struct random random = {key};
    int32_t tints[TINT_SPANS + 1][CHANNELS];
    for (int i = 0; i <= TINT_SPANS; i++)
        for (int channel = 0; channel < CHANNELS; channel++)
            tints[i][channel] = LEAST_TINT + (int32_t)random_below(&random, TINT_RANGE);
    char *at = buf_reserve(out, 1 + row_bytes(size));
    *at++ = PNG_FILTER_VALUE_NONE;
    for (int32_t x = 0; x < size.width; x++) {
        int32_t place = x * TINT_SPANS * 256 / size.width, span = place / 256, share = place % 256;
        for (int channel = 0; channel < CHANNELS; channel++)
            *at++ =
                (char)((tints[span][channel] * (256 - share) + tints[span + 1][channel] * share) /
                       256);
    }
    out->len += 1 + row_bytes(size);
}

/* Opens a deflate block that is not compressed, and not the last. */
static void begin_stored_block(struct buf *out, size_t len) {
    char header[] = {0, (char)len, (char)(len >> 8), (char)~len, (char)(~len >> 8)};
    buf_add(out, (struct span){header, sizeof header});
}

static void generate_head(const struct part *part, struct buf *out) {
    const struct picture *picture = part->source;
    struct buf stream = {0}, file = {0};
    buf_add_text(&stream, "\x78\x01");
    /* Two empty blocks bring the head to a multiple of three bytes. */
    begin_stored_block(&stream, 0);
    begin_stored_block(&stream, 0);
    begin_stored_block(&stream, 1 + row_bytes(picture->size));
    add_first_row(picture->size, part->number, &stream);
    buf_add(&file, buf_span(&picture->header));
    add_chunk(&file, "IDAT", buf_span(&stream));
    base64_add(out, buf_span(&file));
    buf_fini(&file);
    buf_fini(&stream);
}

static void generate_tail(const struct part *part, struct buf *out) {
    const struct picture *picture = part->source;
    struct buf stream = {0}, file = {0};
    add_first_row(picture->size, part->number, &stream);
    uLong adler =
        adler32_combine(adler32_z(1, (Bytef *)stream.at, stream.len), picture->shared_adler,
                        (z_off_t)stream.len * (picture->size.height - 1));
    stream.len = 0;
    buf_add(&stream, buf_span(&picture->shared_rest));
    add_big_endian(&stream, (uint32_t)adler);
    add_chunk(&file, "IDAT", buf_span(&stream));
    add_chunk(&file, "IEND", span_of(""));
    base64_add(out, buf_span(&file));
    buf_fini(&file);
    buf_fini(&stream);
}

void picture_add(const struct picture *picture, uint64_t key, struct request *request) {
    struct part fresh = {PART_DATA, .generate = generate_head, .source = picture, .number = key};
    request_add_part(request, (struct part){PART_IMAGE, .bytes = span_of("image/png")});
    request_add_part(request, fresh);
    request_add_part(request, (struct part){PART_DATA, .bytes = buf_span(&picture->shared)});
    fresh.generate = generate_tail;
    request_add_part(request, fresh);
}

void picture_fini(struct picture *picture) {
    buf_fini(&picture->header);
    buf_fini(&picture->shared);
    buf_fini(&picture->shared_rest);
}
