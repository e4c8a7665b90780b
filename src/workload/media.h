/* The synthetic images and audio of a run: how many a request gets, and what they cost. */
#pragma once

#include "workload/calibrate.h"
#include "workload/picture.h"
#include "workload/speech.h"

/* What one request carries besides text, whether synthetic or a data set's. */
struct media_choice {
    int32_t images;   /* synthetic ones */
    struct clip clip; /* of no length if there is none; its key also seeds the images */
    int32_t files;    /* of every kind */
    int64_t audio_ns; /* of the files whose length is known */
    bool has_untimed_audio;
    int32_t tokens; /* by the probes; an estimate unless `tokens_are_exact` */
    bool tokens_are_exact;
    bool is_repeat; /* the server has been sent this row's files before */
};

struct media {
    struct range images;
    struct time_range audio_length;
    struct picture picture;
    struct speech speech;
    /* By the server's count. A template may spend more on the first image than on each other. */
    int32_t first_image_tokens, next_image_tokens, longest_audio_tokens;
};

/* `images` is what the flags or the trace ask for. Call media_fini whatever it returns. */
bool media_init(struct media *media, const struct workload_options *options, struct range images,
                bool in_base64, struct error *err);
void media_fini(struct media *media);
/* Once the prompts are calibrated: learns the costs from probes with and without media. */
bool media_calibrate(struct media *media, struct prompts *prompts,
                     const struct token_counter *counter, struct error *err);
int32_t media_tokens(const struct media *media, int32_t images, int64_t audio_ns);

static inline bool media_is_used(const struct media *media) {
    return media->images.max || media->audio_length.max_ns;
}

/* `key` decides the pixels and samples. */
struct media_choice media_choose(const struct media *media, int32_t images, int64_t audio_ns,
                                 uint64_t key);
/* Adds the synthetic files to the last message, which then borrows `choice`. */
void media_add(const struct media *media, const struct media_choice *choice,
               struct request *request);
