/* vLLM gives each request one of several adapters, and each image one of several sizes. Every
 * pairing of the two becomes a class of a mix. */
#include <stdio.h>

#include "base/json.h"
#include "compat/vllm_translation.h"

/* A name that is given twice is drawn twice as often. */
static json_t *adapter_weights(const struct vllm_flags *flags) {
    json_t *weights = json_object();
    for (size_t i = 0; i < flags->adapters.count; i++) {
        const char *name = flags->adapters.items[i];
        json_object_set_new(weights, name,
                            json_real(1 + json_number_value(json_object_get(weights, name))));
    }
    return weights;
}

/* Replaces each class by one for each of `weights`, whose keys are the values of `option`. */
static void divide(json_t **classes, const char *option, json_t *weights) {
    json_t *divided = json_array(), *class, *weight;
    size_t index;
    const char *value;
    json_array_foreach (*classes, index, class) {
        json_object_foreach (weights, value, weight) {
            json_t *part = json_copy(class);
            json_object_set_new(part, option, json_string(value));
            json_object_set_new(
                part, "weight",
                json_real(json_number_at(class, "weight") * json_number_value(weight)));
            json_array_append_new(divided, part);
        }
    }
    json_decref(*classes);
    *classes = divided;
}

static void add_mix(struct vllm_flags *flags, const json_t *classes) {
    json_t *mix = json_object();
    for (size_t i = 0; i < json_array_size(classes); i++) {
        char name[32];
        snprintf(name, sizeof name, "class-%zu", i + 1);
        json_object_set(mix, name, json_array_get(classes, i));
    }
    struct buf text = {0};
    json_add_text(&text, mix, JSON_COMPACT | JSON_REAL_PRECISION(10));
    ADD(flags, "--mix=%s", buf_text(&text));
    buf_fini(&text);
}

bool vllm_add_classes(struct vllm_flags *flags, const struct vllm_dataset *dataset,
                      struct error *err) {
    const char *assignment = vllm_given(flags, "lora-assignment", "random");
    if (strcmp(assignment, "random") != 0 && strcmp(assignment, "round-robin") != 0)
        return fail(err, "--lora-assignment: give random or round-robin");
    json_t *classes = json_pack("[{s:f}]", "weight", 1.0), *adapters = adapter_weights(flags);
    const struct {
        const char *option;
        json_t *weights;
    } choices[] = {{"model", adapters}, {"image-size", flags->image_sizes}};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        json_t *weights = choices[i].weights;
        if (json_object_size(weights) == 1)
            ADD(flags, "--%s=%s", choices[i].option,
                json_object_iter_key(json_object_iter(weights)));
        else if (json_object_size(weights))
            divide(&classes, choices[i].option, weights);
    }
    size_t count = json_array_size(classes);
    bool ok = (count <= MOST_CLASSES || fail(err,
                                             "the adapters times the sizes of images make %zu "
                                             "kinds of request, and the limit is %d; give fewer",
                                             count, MOST_CLASSES)) &&
              (count == 1 || !(dataset->traits & HAS_OWN_TIMES) ||
               fail(err, "a timed trace goes to one model; give --lora-modules one name"));
    if (count > 1 && dataset->traits & READS_FILE)
        NOTE(flags, "each adapter goes through the file by itself, so a row may be sent to "
                    "several, and other rows to none");
    if (count > 1)
        add_mix(flags, classes);
    if (json_object_size(adapters) > 1)
        NOTE(flags,
             "the adapters take even turns, in an order that is neither random nor a strict "
             "cycle; if the server cannot hold them all, it may swap them at another rate "
             "than under vLLM's %s",
             assignment);
    json_decref(classes);
    json_decref(adapters);
    return ok;
}
