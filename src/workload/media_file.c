#include "workload/media_file.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "workload/audio_length.h"

enum { MOST_FILE_BYTES = 256 << 20 };

/* Taggers put ID3 before FLAC too. The tag's length has seven bits in each of four bytes. */
static struct span after_id3_tag(struct span bytes) {
    enum { LENGTH_AT = 6, HEADER = 10 };
    if (bytes.len < HEADER || !span_has_at(bytes, 0, "ID3"))
        return bytes;
    size_t len = 0;
    for (size_t at = LENGTH_AT; at < HEADER; at++)
        len = len << 7 | ((unsigned char)bytes.at[at] & 0x7f);
    return HEADER + len <= bytes.len ? span_after(bytes, HEADER + len) : bytes;
}

bool media_file_recognise(struct span bytes, struct media_file *file) {
    struct span untagged = after_id3_tag(bytes);
    bytes = span_starts(untagged, "fLaC") ? untagged : bytes;
    static const struct format {
        const char *media_type;
        size_t mark_at;
        const char *mark;
        double (*seconds)(struct span bytes);
    } formats[] = {
        {"image/png", 0, "\x89PNG", NULL},
        {"image/jpeg", 0, "\xff\xd8\xff", NULL},
        {"image/gif", 0, "GIF8", NULL},
        {"image/webp", 8, "WEBP", NULL},
        {"audio/wav", 8, "WAVE", audio_wav_seconds},
        {"audio/flac", 0, "fLaC", audio_flac_seconds},
        {"audio/ogg", 0, "OggS", NULL},
        {"audio/m4a", 4, "ftypM4A", NULL},
        {"audio/mp3", 0, "ID3", audio_mp3_seconds},
        {"audio/mp3", 0, "\xff\xfb", audio_mp3_seconds},
        {"audio/mp3", 0, "\xff\xf3", audio_mp3_seconds},
        {"audio/mp3", 0, "\xff\xe3", audio_mp3_seconds},
        {"audio/mp3", 0, "\xff\xfa", audio_mp3_seconds},
        {"audio/mp3", 0, "\xff\xf2", audio_mp3_seconds},
        {"audio/mp3", 0, "\xff\xe2", audio_mp3_seconds},
    };
    const double most_seconds = 1e6;
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++) {
        if (!span_has_at(bytes, format->mark_at, format->mark))
            continue;
        double seconds = format->seconds ? format->seconds(untagged) : 0;
        file->media_type = format->media_type;
        file->kind = span_starts(span_of(format->media_type), "image/") ? PART_IMAGE : PART_AUDIO;
        file->audio_ns = seconds < most_seconds ? llround(seconds * 1e9) : 0;
        return true;
    }
    return false;
}

bool media_source_is_remote(struct span source) {
    struct span scheme;
    span_split(&source, ":", &scheme);
    return source.at && span_is_among(scheme, "http https s3 gs");
}

static bool read_inline(const char *source, struct buf *bytes) {
    const char *comma = span_starts(span_of(source), "data:") ? strchr(source, ',') : NULL;
    return base64_decode(span_of(comma ? comma + 1 : source), bytes) &&
           (comma || media_file_recognise(buf_span(bytes), &(struct media_file){0}));
}

static char *path_from(struct span name, const char *beside) {
    return format_text("%.*s%.*s", span_starts(name, "/") ? 0 : (int)(basename(beside) - beside),
                       beside, (int)name.len, name.at);
}

static char *path_of(const char *source, const char *beside) {
    struct span name = span_of(source);
    if (!span_starts(name, "file:/"))
        return path_from(name, beside);
    name = span_after(name, strlen(span_starts(name, "file://localhost/") ? "file://localhost"
                                   : span_starts(name, "file://")         ? "file://"
                                                                          : "file:"));
    /* Many scripts put file:// before a path without encoding it. */
    char *path = path_from(name, beside);
    if (!access(path, F_OK) || !strchr(source, '%') || strstr(source, "%00"))
        return path;
    free(path);
    struct buf decoded = {0};
    text_add_percent_decoded(&decoded, name);
    path = path_from(buf_span(&decoded), beside);
    buf_fini(&decoded);
    return path;
}

bool media_source_is_beside(const char *source, const char *beside) {
    const char *dot = strrchr(source, '.');
    bool has_suffix = false;
    for (struct span rest = span_of("png jpg jpeg gif webp bmp tif tiff wav flac mp3 ogg opus m4a"),
                     suffix;
         dot && span_split(&rest, " ", &suffix);)
        has_suffix |= span_is_like(suffix, dot + 1);
    char *path = has_suffix ? path_of(source, beside) : NULL;
    bool exists = path && !access(path, F_OK);
    free(path);
    return exists;
}

static bool read_path(const char *source, const char *beside, struct buf *bytes,
                      struct error *err) {
    char *path = path_of(source, beside);
    struct stat status;
    bool ok = stat(path, &status) ||
              (S_ISREG(status.st_mode) && status.st_size <= MOST_FILE_BYTES) ||
              fail(err, "%.200s is not a plain file of up to 256 MiB; mend the path", path);
    ok = ok && (files_read(path, 0, MOST_FILE_BYTES, bytes) ||
                fail(err,
                     "cannot read the image or audio file %.200s: %s; give a path from the data "
                     "set's own folder",
                     path, strerror(errno)));
    free(path);
    return ok;
}

static bool read_source(const char *source, const char *beside, struct buf *bytes,
                        struct error *err) {
    if (media_source_is_remote(span_of(source)))
        return fail(err,
                    "llmdyno downloads nothing, and %.100s is not a local file; save it and give "
                    "its path, or have the server get it through an image_url part of a message",
                    source);
    if (read_inline(source, bytes))
        return true;
    bytes->len = 0;
    if (span_starts(span_of(source), "data:") || strlen(source) >= PATH_MAX)
        return fail(err, "'%.40s...' is not an image or audio in base64; mend it", source);
    return read_path(source, beside, bytes, err);
}

bool media_store_add(struct media_store *store, const char *source, const struct media_rules *rules,
                     uint32_t *index, struct error *err) {
    const json_t *known = json_object_get(store->index_by_path, source);
    *index = (uint32_t)(known ? (size_t)json_integer_value(known) : store->count);
    if (known)
        return true;
    struct buf bytes = {0};
    struct media_file file = {.at = store->bytes.len};
    bool ok =
        read_source(source, rules->beside, &bytes, err) &&
        (media_file_recognise(buf_span(&bytes), &file) ||
         fail(err, "%.100s is not PNG, JPEG, GIF, WebP, WAV, FLAC, MP3, Ogg or M4A; convert it",
              source));
    if (ok) {
        (rules->in_base64 ? base64_add : buf_add)(&store->bytes, buf_span(&bytes));
        file.len = store->bytes.len - file.at;
        file.digest = random_hash(0, buf_span(&bytes));
        APPEND(store->files, store->count) = file;
        store->index_by_path = store->index_by_path ? store->index_by_path : json_object();
        if (strlen(source) < PATH_MAX)
            json_object_set_new(store->index_by_path, source, json_integer(*index));
    }
    buf_fini(&bytes);
    return ok;
}

void media_store_fini(struct media_store *store) {
    buf_fini(&store->bytes);
    free(store->files);
    json_decref(store->index_by_path);
}
