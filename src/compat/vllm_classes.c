/* vLLM gives each request one of several adapters, and each image one of several sizes. Every
 * pairing of the two becomes a class of a mix. */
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

static bool add_plan(struct vllm_flags *flags, const json_t *classes, struct error *err) {
    struct buf plan = {0};
    buf_add_text(&plan, "mix:\n");
    for (size_t i = 0; i < json_array_size(classes); i++) {
        buf_printf(&plan, "  class-%zu: ", i + 1);
        json_add_text(&plan, json_incref(json_array_get(classes, i)), JSON_REAL_PRECISION(10));
        buf_add_text(&plan, "\n");
    }
    const char *path = vllm_write_temporary(flags, "mix", buf_span(&plan), err);
    if (path)
        ADD(flags, "%s", path);
    buf_fini(&plan);
    return path;
}

bool vllm_add_classes(struct vllm_flags *flags, struct error *err) {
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
    bool ok = json_array_size(classes) == 1 || add_plan(flags, classes, err);
    json_decref(classes);
    json_decref(adapters);
    return ok;
}
