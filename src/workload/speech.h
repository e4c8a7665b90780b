/* Synthetic audio, as 16 kHz mono WAV: a voice that says vowels. It is made and encoded once, and
 * each clip has a few samples of its own in every second, since servers cut long clips up. */
#pragma once

#include "workload/request.h"

struct speech {
    struct buf samples; /* longer clips repeat them */
    struct buf encoded; /* the same in base64; empty if files are sent as they are */
};

/* One clip. It must outlive the requests that it is added to. */
struct clip {
    const struct speech *speech;
    uint64_t key;
    int64_t length_ns;
};

void speech_init(struct speech *speech, int64_t longest_ns, bool in_base64);
/* Adds the clip to the last message. */
void speech_add(const struct clip *clip, struct request *request);
void speech_fini(struct speech *speech);
