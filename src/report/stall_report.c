#include "report/stall_report.h"

#include <inttypes.h>

#include "base/json.h"
#include "report/point_json.h"

static const double full_cache_share = 0.95;

void meanwhile_describe(const struct meanwhile *meanwhile, bool is_own, struct buf *out) {
    size_t start = out->len;
    if (is_own)
        buf_add_text(out, "llmdyno itself was held up, so the server may have gone on; ");
    if (meanwhile->prompts)
        buf_printf(out, "a prefill of %" PRId64 " tokens in %" PRId64 " prompt%s; ",
                   meanwhile->prompt_tokens, meanwhile->prompts, meanwhile->prompts > 1 ? "s" : "");
    if (meanwhile->preemptions >= 1)
        buf_printf(out, "%.0f preemption%s; ", meanwhile->preemptions,
                   meanwhile->preemptions > 1 ? "s" : "");
    if (meanwhile->kv_cache_use >= full_cache_share)
        buf_printf(out, "the KV cache was %.0f%% full; ", 100 * meanwhile->kv_cache_use);
    if (meanwhile->queued_requests >= 1)
        buf_printf(out, "up to %.0f in the server's queue; ", meanwhile->queued_requests);
    if (meanwhile->is_throttled)
        buf_add_text(out, "a GPU was throttled; ");
    if (meanwhile->is_scraped)
        buf_add_text(out, "llmdyno read the server's metrics; ");
    if (out->len > start)
        out->len -= strlen("; ");
}

json_t *meanwhile_to_json(const struct meanwhile *meanwhile, bool is_own) {
    struct buf text = {0};
    meanwhile_describe(meanwhile, is_own, &text);
    json_t *json = OBJECT_OF({"client_held_up", json_boolean(is_own)},
                             {"prefill_tokens", json_integer(meanwhile->prompt_tokens)},
                             {"preemptions", number_to_json(meanwhile->preemptions)},
                             {"kv_cache_use", number_to_json(meanwhile->kv_cache_use)},
                             {"queued_requests", number_to_json(meanwhile->queued_requests)},
                             {"throttled", json_boolean(meanwhile->is_throttled)},
                             {"text", json_string(buf_text(&text))});
    buf_fini(&text);
    return json;
}

json_t *stall_to_json(const struct result *result, const struct stall *stall) {
    return OBJECT_OF({"start_s", moment_to_json(stall->period.from_ns, result->origin_ns)},
                     {"start_unix_s", result_unix_time(result, stall->period.from_ns)},
                     {"duration_ms", json_real(ns_to_ms(period_ns(stall->period)))},
                     {"paused_requests", json_integer(stall->paused)},
                     {"waiting_requests", json_integer(stall->waiting)},
                     {"replica", stall->replica ? json_integer(stall->replica) : NULL},
                     {"meanwhile", meanwhile_to_json(&stall->meanwhile, stall->is_own)});
}

json_t *stalls_to_json(const struct result *result, const struct stalls *stalls) {
    if (!stalls->count)
        return NULL;
    json_t *longest = json_array();
    for (size_t i = 0; i < stalls->count; i++)
        json_array_append_new(longest, stall_to_json(result, &stalls->items[i]));
    return OBJECT_OF({"count", json_integer(stalls->found)}, {"longest", longest});
}
