#include "workload/media.h"

#include <math.h>

#include "base/clock.h"

enum { MOST_PIXELS = 256 << 20 };

bool media_init(struct media *media, const struct workload_options *options, struct range images,
                bool in_base64, struct error *err) {
    *media = (struct media){.images = images, .audio_length = options->audio_length};
    struct image_size size =
        options->image_size.width ? options->image_size : (struct image_size){512, 512};
    if ((int64_t)size.width * size.height * options->images.max > MOST_PIXELS)
        return fail(err,
                    "%d images of %dx%d are over the limit of 268 million pixels in a request; "
                    "lower --images or --image-size",
                    images.max, size.width, size.height);
    if (images.max)
        picture_init(&media->picture, size);
    if (media->audio_length.max_ns)
        speech_init(&media->speech, media->audio_length.max_ns, in_base64);
    return true;
}

void media_fini(struct media *media) {
    picture_fini(&media->picture);
    speech_fini(&media->speech);
}

int32_t media_tokens(const struct media *media, int32_t images, int64_t audio_ns) {
    int64_t tokens =
        images ? media->first_image_tokens + (int64_t)(images - 1) * media->next_image_tokens : 0;
    if (audio_ns)
        tokens += llround(media->longest_audio_tokens * (double)audio_ns /
                          (double)media->audio_length.max_ns);
    return (int32_t)min_i64(tokens, MAX_LENGTH_TOKENS);
}

struct media_choice media_choose(const struct media *media, int32_t images, int64_t audio_ns,
                                 uint64_t key) {
    /* Encoders round a clip up to steps as long as 30 s, so only the probed length is exact. */
    return (struct media_choice){.images = images,
                                 .clip = {&media->speech, key, audio_ns},
                                 .files = images + (audio_ns > 0),
                                 .audio_ns = audio_ns,
                                 .tokens = media_tokens(media, images, audio_ns),
                                 .tokens_are_exact = audio_ns == media->audio_length.max_ns};
}

void media_add(const struct media *media, const struct media_choice *choice,
               struct request *request) {
    for (int32_t i = 0; i < choice->images; i++)
        picture_add(&media->picture, random_mix(choice->clip.key, (uint64_t)i), request);
    if (choice->clip.length_ns)
        speech_add(&choice->clip, request);
}

/* The server's count of a few new words and new files, less the words. */
static bool count_with(const struct media *media, int32_t images, int64_t audio_ns,
                       struct prompts *prompts, const struct token_counter *counter,
                       int32_t *tokens, struct error *err) {
    uint64_t number = prompts->next_number++;
    struct media_choice choice =
        media_choose(media, images, audio_ns, random_mix(prompts->salt, number));
    struct buf text = {0};
    struct request request = {0};
    prompts_write_salt(prompts, number, &text);
    request_add_message(&request, SPEAKER_USER);
    request_add_text(&request, buf_span(&text));
    media_add(media, &choice, &request);
    bool ok = counter->count_request(counter->server, &request, tokens, err);
    *tokens -= (int32_t)lround(prompts_salt_tokens(prompts, number));
    request_fini(&request);
    buf_fini(&text);
    return ok ||
           fail_within(err, "a prompt with %s failed",
                       audio_ns ? "audio"
                                : (const char *[]){"only text", "an image", "two images"}[images]);
}

bool media_calibrate(struct media *media, struct prompts *prompts,
                     const struct token_counter *counter, struct error *err) {
    int32_t bare = 0, with_one = 0, with_two = 0, with_audio = 0;
    int32_t most = media->images.max;
    int64_t audio_ns = media->audio_length.max_ns;
    if (!media_is_used(media))
        return true;
    if (!count_with(media, 0, 0, prompts, counter, &bare, err) ||
        (most && !count_with(media, 1, 0, prompts, counter, &with_one, err)) ||
        (most > 1 && !count_with(media, 2, 0, prompts, counter, &with_two, err)) ||
        (audio_ns && !count_with(media, 0, audio_ns, prompts, counter, &with_audio, err)))
        return false;
    if (prompts->calibration.counted) {
        media->first_image_tokens = (int32_t)max_i64(with_one - bare, 0);
        media->next_image_tokens = (int32_t)max_i64(with_two - with_one, 0);
        media->longest_audio_tokens = (int32_t)max_i64(with_audio - bare, 0);
    }
    return true;
}
