/* vLLM's random-mm: random prompts with images, whose sizes are drawn from buckets. */
#include <math.h>

#include "base/json.h"
#include "compat/vllm_translation.h"

struct bucket {
    double height, width, frames, weight;
};

static bool take_mark(const char **at, char mark) {
    *at += strspn(*at, " \t\r\n\"'");
    bool is_there = **at == mark;
    *at += is_there && mark;
    return is_there;
}

static bool take_number(const char **at, double *number) {
    char *end;
    *number = strtod(*at, &end);
    bool ok = end != *at && *number >= 0 && *number < 1e9;
    *at = end;
    return ok;
}

/* "(height, width, frames): weight", a member of a Python dict, whose key may be quoted. */
static bool take_bucket(const char **at, struct bucket *bucket) {
    return take_mark(at, '(') && take_number(at, &bucket->height) && take_mark(at, ',') &&
           take_number(at, &bucket->width) && take_mark(at, ',') &&
           take_number(at, &bucket->frames) && take_mark(at, ')') && take_mark(at, ':') &&
           take_number(at, &bucket->weight);
}

static double limit_on(const struct vllm_flags *flags, const char *kind, double usual) {
    return flags->media_limits ? json_number_at(flags->media_limits, kind) : usual;
}

static bool read_buckets(struct vllm_flags *flags, struct error *err) {
    const char *at =
        vllm_given(flags, "random-mm-bucket-config", "{(256, 256, 1): 0.5, (720, 1280, 1): 0.5}");
    bool ok = take_mark(&at, '{');
    while (ok && !take_mark(&at, '}')) {
        struct bucket bucket;
        ok = take_bucket(&at, &bucket);
        take_mark(&at, ',');
        if (ok && bucket.weight > 0 && bucket.frames != 1 && limit_on(flags, "video", 1) != 0)
            return fail(err, "llmdyno makes no video; keep only the buckets of one frame");
        if (ok && bucket.weight > 0 && bucket.frames == 1) {
            char *size = format_text("%.10gx%.10g", bucket.width, bucket.height);
            json_object_set_new(flags->image_sizes, size, json_real(bucket.weight));
            free(size);
        }
    }
    return (ok && take_mark(&at, '\0') && json_object_size(flags->image_sizes)) ||
           fail(err, "give each image's height, width and 1, with a weight above 0, as in "
                     "'{(256, 256, 1): 0.7, (720, 1280, 1): 0.3}'");
}

bool vllm_add_random_mm(struct vllm_flags *flags, struct error *err) {
    flags->image_sizes = json_object();
    if (!read_buckets(flags, err))
        return fail_within(err, "--random-mm-bucket-config");
    const char *at = vllm_given(flags, "random-mm-num-mm-items-range-ratio", "0");
    double ratio, base = (double)flags->media_items, limit = limit_on(flags, "image", 255);
    if (!take_number(&at, &ratio) || *at || ratio > 1)
        return fail(err, "--random-mm-num-mm-items-range-ratio must be from 0 to 1");
    double fewest = floor(base * (1 - ratio)), most = fmin(limit, ceil(base * (1 + ratio)));
    if (!(limit >= fewest))
        return fail(err, "--random-mm-limit-mm-per-prompt needs an \"image\" of %.0f or more",
                    fewest);
    if (most < 1)
        json_object_clear(flags->image_sizes);
    else
        ADD(flags, "--images=%.0f-%.0f", fewest, most);
    if (most > 1 && json_object_size(flags->image_sizes) > 1)
        NOTE(flags, "a request's images are all of one size, where vLLM draws a size for each");
    if (most >= 1)
        NOTE(flags, "the images compress as real ones do, so they upload faster than vLLM's noise");
    return vllm_add_random(flags, err);
}
