#include "gate/megatron_view.h"

#include <stdio.h>

#include "base/json.h"
#include "recording/records.h"

static bool check_shape(const json_t *one_case, struct error *err) {
    const char *input = json_text_or(one_case, "workload.input_tokens", ""),
               *output = json_text_or(one_case, "workload.output_tokens", "-");
    if (!json_is_text(json_at(one_case, "workload.load"), "batch"))
        return fail(err,
                    "Megatron's figures are defined for lock-step batches, and the run's load is "
                    "%s; run its model_config.yaml, or use --batch",
                    json_text_or(one_case, "workload.load", "unknown"));
    return (!strpbrk(input, ",-") && !strpbrk(output, ",-")) ||
           fail(err, "Megatron's figures need one fixed --output-tokens, and one --input-tokens or "
                     "a data set");
}

json_t *megatron_view_of(const json_t *one_case, struct error *err) {
    if (!check_shape(one_case, err))
        return NULL;
    json_t *view = json_copy((json_t *)one_case), *points = json_object(),
           *workload = json_object(), *point;
    static const char *const fields[] = {"stream", "prompts", "output_tokens", "shared_prefix",
                                         "turns"};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        json_object_set(workload, fields[i],
                        json_object_get(json_at(one_case, "workload"), fields[i]));
    const char *label;
    json_object_foreach (json_object_get(one_case, "points"), label, point) {
        char name[32];
        snprintf(name, sizeof name, BATCH_PREFIX "%.0f", point_label_load(label));
        json_object_set(points, name, point);
    }
    json_object_update_new(view, OBJECT_OF({"workload", workload}, {"points", points}));
    return view;
}
