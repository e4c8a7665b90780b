#include "report/server_json.h"

#include <math.h>

#include "base/json.h"

static json_t *mean_to_json(double mean) {
    return isnan(mean) ? json_null() : OBJECT_OF({"mean", number_to_json(mean)});
}

static json_t *level_to_json(struct level_range level) {
    return isnan(level.mean) ? json_null()
                             : OBJECT_OF({"mean", number_to_json(level.mean)},
                                         {"max", number_to_json(level.max)});
}

json_t *server_side_to_json(const struct server_side *side) {
    if (!side->known)
        return json_null();
    const struct wire_side *wire = &side->wire;
    json_t *json = json_object();
    for (enum server_time time = 0; time < SERVER_TIMES; time++)
        json_object_set_new(json, server_time_name(time), mean_to_json(side->mean_ms[time]));
    json_object_update_new(
        json,
        OBJECT_OF({"overhead_ms", mean_to_json(wire->e2e_ms - side->mean_ms[SERVER_E2E])},
                  {"before_prefill_ms", mean_to_json(server_side_before_prefill_ms(side))},
                  {"requests", number_to_json(side->requests)},
                  {"input_tokens", number_to_json(side->input_tokens)},
                  {"output_tokens", number_to_json(side->output_tokens)},
                  {"running", level_to_json(side->running)},
                  {"waiting", level_to_json(side->waiting)},
                  {"kv_cache_use", level_to_json(side->kv_use)},
                  {"preemptions", number_to_json(side->preemptions)},
                  {"cache_hit_share", number_to_json(side->cache_hit_share)},
                  {"acceptance_rate", number_to_json(side->acceptance_rate)},
                  {"acceptance_length", number_to_json(side->acceptance_length)},
                  {"wire", OBJECT_OF({"e2e_ms", mean_to_json(wire->e2e_ms)},
                                     {"ttft_ms", mean_to_json(wire->ttft_ms)},
                                     {"requests", number_to_json(wire->requests)},
                                     {"input_tokens", number_to_json(wire->input_tokens)},
                                     {"output_tokens", number_to_json(wire->output_tokens)})}));
    return json;
}
