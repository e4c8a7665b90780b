/* The seconds that a decoder would find in a file. Each gives 0 where the file does not show it. */
#pragma once

#include "base/text.h"

static inline bool span_has_at(struct span bytes, size_t at, const char *text) {
    return bytes.len >= at && span_starts(span_after(bytes, at), text);
}

double audio_wav_seconds(struct span bytes);
/* For these, `bytes` begin after any ID3 tag. */
double audio_flac_seconds(struct span bytes);
double audio_mp3_seconds(struct span bytes);
