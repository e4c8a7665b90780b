#include "base/json.h"
#include "report/energy_json.h"
#include "report/phases_report.h"
#include "report/point_json.h"

static json_t *margin_to_json(double value, double margin) {
    return isfinite(value + margin) ? json_pack("[ff]", value - margin, value + margin)
                                    : json_null();
}

/* `names` has one for each term that the fit may have. */
static json_t *fit_to_json(const struct fit *fit, const char *const names[FIT_MOST_TERMS]) {
    json_t *json = json_object(), *intervals = json_object();
    for (int term = 0; term < FIT_MOST_TERMS && names[term]; term++) {
        json_object_set_new(json, names[term], number_to_json(fit->coefficients[term]));
        json_object_set_new(intervals, names[term],
                            margin_to_json(fit->coefficients[term], fit->margins[term]));
    }
    json_object_update_new(
        json, OBJECT_OF({"intervals", intervals}, {"worst_miss", number_to_json(fit->worst_miss)},
                        {"poor_fit", fit->terms ? json_boolean(fit->poor) : json_null()}));
    return json;
}

static json_t *prefill_to_json(const struct phases *phases) {
    json_t *json = fit_to_json(
        &phases->prefill_fit, (const char *[]){"fixed_ms", "ms_per_token", "ms_per_token_squared"});
    json_t *cells = json_array();
    const struct prefill_cell *longest = NULL;
    for (const struct prefill_cell *cell = phases->prefill;
         cell < phases->prefill + phases->prefill_count; cell++) {
        longest = !longest || cell->input_tokens > longest->input_tokens ? cell : longest;
        json_array_append_new(
            cells, OBJECT_OF({"input_tokens", number_to_json(cell->input_tokens)},
                             {"latency_ms", number_to_json(cell->ms)},
                             {"interval_ms", margin_to_json(cell->ms, cell->margin_ms)},
                             {"tokens_per_s", number_to_json(1e3 * cell->input_tokens / cell->ms)},
                             {"server_ms", number_to_json(cell->server_ms)},
                             {"joules_per_token", number_to_json(cell->joules_per_token)}));
    }
    json_object_update_new(
        json,
        OBJECT_OF({"joules_per_token", number_to_json(longest ? longest->joules_per_token : NAN)},
                  {"lengths", cells}));
    return json;
}

static json_t *decode_cell_to_json(const struct decode_cell *cell) {
    return OBJECT_OF({"batch", json_integer(llround(cell->batch))},
                     {"input_tokens", number_to_json(cell->input_tokens)},
                     {"output_tokens", number_to_json(cell->output_tokens)},
                     {"ms_per_token", number_to_json(cell->ms_per_token)},
                     {"interval_ms", margin_to_json(cell->ms_per_token, cell->margin_ms)},
                     {"tokens_per_s", number_to_json(1e3 * cell->batch / cell->ms_per_token)},
                     {"streamed_ms_per_token", number_to_json(cell->streamed_ms_per_token)},
                     {"difference_ms_per_token", number_to_json(cell->difference_ms_per_token)},
                     {"server_ms_per_token", number_to_json(cell->server_ms_per_token)},
                     {"joules_per_token", number_to_json(cell->joules_per_token)});
}

static json_t *decode_to_json(const struct phases *phases) {
    json_t *json = decode_cell_to_json(phases->headline ? phases->headline : &unknown_decode_cell),
           *cells = json_array();
    for (size_t i = 0; i < phases->decode_count; i++)
        json_array_append_new(cells, decode_cell_to_json(&phases->decode[i]));
    json_object_update_new(
        json,
        OBJECT_OF(
            {"by_batch", fit_to_json(&phases->by_batch,
                                     (const char *[]){"ms_alone", "ms_per_further_request", NULL})},
            {"by_context", fit_to_json(&phases->by_context,
                                       (const char *[]){"fixed_ms", "ms_per_context_token", NULL})},
            {"grid", cells}));
    return json;
}

static json_t *interference_to_json(const struct interference *seen) {
    if (!seen->known)
        return json_null();
    return OBJECT_OF({"streams", json_integer(llround(seen->streams))},
                     {"input_tokens", json_integer(llround(seen->input_tokens))},
                     {"usual_gap_ms", number_to_json(seen->usual_gap_ms)},
                     {"longest_gap_ms", number_to_json(seen->longest_gap_ms)},
                     {"lost_ms", number_to_json(seen->lost_ms)},
                     {"ttft_ms", number_to_json(seen->ttft_ms)});
}

json_t *phases_to_json(const struct phases *phases) {
    return OBJECT_OF({"prefill", prefill_to_json(phases)}, {"decode", decode_to_json(phases)},
                     {"interference", interference_to_json(&phases->interference)},
                     {"energy_is_of_cpu", json_boolean(phases->energy_is_of_cpu)},
                     {"findings", findings_to_json(&phases->findings)});
}
