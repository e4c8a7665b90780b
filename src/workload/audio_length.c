#include "workload/audio_length.h"

#include <math.h>

/* Bytes past the end read as 0. */
static uint64_t big_endian_at(struct span bytes, size_t at, size_t len) {
    uint64_t value = 0;
    for (size_t end = at + len; at < end; at++)
        value = value << 8 | (at < bytes.len ? (unsigned char)bytes.at[at] : 0);
    return value;
}

static uint32_t little_endian_at(struct span bytes, size_t at) {
    uint32_t value = 0;
    for (size_t i = 0; i < sizeof value && at + i < bytes.len; i++)
        value |= (uint32_t)(unsigned char)bytes.at[at + i] << 8 * i;
    return value;
}

/* Decoders go by the samples' rate and size, so writers get away with a wrong byte rate. Gives 0
 * for compressed samples. */
static double wav_frame_bytes(struct span format) {
    enum { PCM = 1, FLOAT = 3, A_LAW = 6, MU_LAW = 7, EXTENSIBLE = 0xfffe };
    enum { CHANNELS_AT = 2, BITS_AT = 14, REAL_TAG_AT = 24 };
    uint16_t tag = (uint16_t)little_endian_at(format, 0);
    tag = tag == EXTENSIBLE ? (uint16_t)little_endian_at(format, REAL_TAG_AT) : tag;
    if (tag != PCM && tag != FLOAT && tag != A_LAW && tag != MU_LAW)
        return 0;
    return (uint16_t)little_endian_at(format, CHANNELS_AT) *
           ceil((uint16_t)little_endian_at(format, BITS_AT) / 8.0);
}

double audio_wav_seconds(struct span bytes) {
    enum { FIRST_CHUNK = 12, CHUNK_HEADER = 8, RATE_AT = 4 };
    double frames_per_s = 0, frame_bytes = 0, stated_frames = 0;
    for (size_t at = FIRST_CHUNK, len; at + CHUNK_HEADER <= bytes.len;
         at += CHUNK_HEADER + len + len % 2) {
        len = little_endian_at(bytes, at + 4);
        struct span rest = span_after(bytes, at + CHUNK_HEADER);
        if (span_has_at(bytes, at, "fmt ")) {
            frames_per_s = little_endian_at(rest, RATE_AT);
            frame_bytes = wav_frame_bytes(rest);
        } else if (span_has_at(bytes, at, "fact")) {
            stated_frames = little_endian_at(rest, 0);
        } else if (span_has_at(bytes, at, "data") && frames_per_s > 0) {
            /* A file that was cut, or written to a pipe, claims more than it has. */
            if (frame_bytes > 0)
                return fmin((double)len, (double)rest.len) / frame_bytes / frames_per_s;
            return len <= rest.len ? stated_frames / frames_per_s : 0;
        }
    }
    return 0;
}

/* FLAC's checksums are 0 over bytes that end with their own. */
static bool has_checksum(struct span bytes, int bits, uint32_t polynomial) {
    uint32_t sum = 0;
    for (size_t at = 0; at < bytes.len; at++) {
        sum ^= (uint32_t)(unsigned char)bytes.at[at] << (bits - 8);
        for (int bit = 0; bit < 8; bit++)
            sum = sum << 1 ^ (sum >> (bits - 1) ? 1U << bits | polynomial : 0);
    }
    return !sum;
}

/* The samples up to the end of the frame that `frame` begins with, or 0 if it begins with none.
 * `block` is the samples in each earlier frame, unless they vary. See RFC 9639, section 9.1. */
static uint64_t flac_samples_through(struct span frame, uint64_t block) {
    enum { SYNC = 0xfff8, VARIES = 1, NUMBER_AT = 4, HEADER_POLYNOMIAL = 0x07 };
    static const uint16_t sizes[16] = {0,   192, 576,  1152, 2304, 4608, 0,     0,
                                       256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    uint64_t sync = big_endian_at(frame, 0, 2), codes = big_endian_at(frame, 2, 1);
    uint64_t size_code = codes >> 4, rate_code = codes & 15;
    if ((sync | VARIES) != (SYNC | VARIES) || !size_code)
        return 0;
    /* The frame's number, or its first sample's, is coded as in UTF-8. */
    size_t at = NUMBER_AT;
    uint64_t number = big_endian_at(frame, at++, 1);
    int ones = 0;
    while (number << ones & 0x80)
        ones++;
    for (number &= 0x7fU >> ones; ones > 1; ones--)
        number = number << 6 | (big_endian_at(frame, at++, 1) & 0x3f);
    size_t size_len = sizes[size_code] ? 0 : size_code - 5;
    uint64_t size = size_len ? big_endian_at(frame, at, size_len) + 1 : sizes[size_code];
    at += size_len + (rate_code >= 12) + (rate_code >= 13) + 1;
    return at < frame.len && has_checksum((struct span){frame.at, at}, 8, HEADER_POLYNOMIAL)
               ? number * (sync & VARIES ? 1 : block) + size
               : 0;
}

/* STREAMINFO still has the whole count of a file that was cut, and none if it was written to a
 * pipe. So the last frame decides, if it is whole. */
double audio_flac_seconds(struct span bytes) {
    enum { BLOCK_AT = 10, RATE_AT = 18, FRAMES_AT = 42, ID3V1_BYTES = 128 };
    enum { FRAME_POLYNOMIAL = 0x8005, MOST_TRIES = 3 }; /* since samples can resemble a header */
    uint64_t block = big_endian_at(bytes, BLOCK_AT, 2),
             rate = big_endian_at(bytes, RATE_AT, 3) >> 4;
    if (bytes.len > ID3V1_BYTES && span_has_at(bytes, bytes.len - ID3V1_BYTES, "TAG"))
        bytes.len -= ID3V1_BYTES;
    for (size_t at = bytes.len, tries = 0; rate && at-- > FRAMES_AT && tries < MOST_TRIES;) {
        uint64_t samples = flac_samples_through(span_after(bytes, at), block);
        tries += samples > 0;
        if (samples && has_checksum(span_after(bytes, at), 16, FRAME_POLYNOMIAL))
            return (double)samples / (double)rate;
    }
    return 0;
}

struct mp3_frame {
    size_t len; /* 0 unless it is a whole frame of Layer III, with a stated bit rate */
    size_t data_at;
    uint32_t samples, rate;
};

static struct mp3_frame mp3_frame_of(struct span bytes) {
    enum { SYNC = 0x7ff, LAYER_III = 1, MPEG_2_5 = 0, RESERVED = 1, MPEG_1 = 3, MONO = 3 };
    static const uint16_t rates[4] = {44100, 48000, 32000};
    static const uint16_t kbit_per_s[2][16] = {
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
        {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}};
    static const uint8_t header_and_side_bytes[2][2] = {{21, 13}, {36, 21}};
    uint64_t header = big_endian_at(bytes, 0, 4), version = header >> 19 & 3;
    bool is_first = version == MPEG_1;
    struct mp3_frame frame = {.data_at = header_and_side_bytes[is_first][(header >> 6 & 3) == MONO],
                              .samples = is_first ? 1152 : 576,
                              .rate = (uint32_t)rates[header >> 10 & 3] >>
                                      (!is_first + (version == MPEG_2_5))};
    size_t bytes_per_s = (size_t)kbit_per_s[is_first][header >> 12 & 15] * 125;
    if (header >> 21 != SYNC || (header >> 17 & 3) != LAYER_III || version == RESERVED ||
        !frame.rate || !bytes_per_s)
        return (struct mp3_frame){0};
    size_t len = frame.samples * bytes_per_s / frame.rate + (header >> 9 & 1);
    frame.len = len <= bytes.len ? len : 0;
    return frame;
}

/* An encoder's opening frame has no audio. LAME's also says how much silence it added. */
static uint32_t mp3_unheard_samples(struct span bytes, struct mp3_frame first) {
    enum { VBRI_AT = 36, FLAGS_AT = 4, FIELDS_AT = 8, SILENCE_AT = 21 };
    static const uint8_t field_bytes[] = {4, 4, 100, 4};
    bytes.len = first.len;
    if (!span_has_at(bytes, first.data_at, "Xing") && !span_has_at(bytes, first.data_at, "Info"))
        return span_has_at(bytes, VBRI_AT, "VBRI") ? first.samples : 0;
    uint64_t flags = big_endian_at(bytes, first.data_at + FLAGS_AT, 4);
    size_t at = first.data_at + FIELDS_AT;
    for (size_t i = 0; i < sizeof field_bytes; i++)
        at += flags >> i & 1 ? field_bytes[i] : 0;
    bool has_silence = span_has_at(bytes, at, "LAME") || span_has_at(bytes, at, "Lav");
    uint32_t silence = has_silence ? (uint32_t)big_endian_at(bytes, at + SILENCE_AT, 3) : 0;
    return first.samples + (silence >> 12) + (silence & 0xfff);
}

/* Counts the frames, since a stated count is optional, and stays when a file is cut. */
double audio_mp3_seconds(struct span bytes) {
    while (bytes.len && !*bytes.at)
        bytes = span_after(bytes, 1);
    const struct mp3_frame first = mp3_frame_of(bytes);
    if (!first.len)
        return 0;
    double samples = -(double)mp3_unheard_samples(bytes, first);
    for (struct mp3_frame frame = first; frame.len && frame.rate == first.rate;
         frame = mp3_frame_of(bytes)) {
        samples += frame.samples;
        bytes = span_after(bytes, frame.len);
    }
    /* A closing tag may follow. Decoders differ on frames that come after anything else. */
    for (; bytes.len; bytes = span_after(bytes, 1)) {
        size_t len = mp3_frame_of(bytes).len;
        if (len && mp3_frame_of(span_after(bytes, len)).len)
            return 0;
    }
    return fmax(samples, 0) / first.rate;
}
