#include "telemetry/options.h"

#include <stdlib.h>

#include "base/memory.h"
#include "telemetry/source.h"

static const struct power_source *const local_sources[] = {&nvml_source, &amd_source, &rapl_source};
/* It is asked for as NAME=URL, and further URLs may follow without the name. */
static const struct power_source *const remote_source = &dcgm_source;

void power_add_source_names(struct buf *out) {
    for (size_t i = 0; i < COUNT_OF(local_sources); i++)
        buf_printf(out, "%s%s", i ? ", " : "", local_sources[i]->name);
    buf_printf(out, " and %s=URL", remote_source->name);
}

bool power_requests_add(struct power_requests *requests, struct span text) {
    struct power_request request = {0};
    struct span address = text, name;
    span_split(&address, "=", &name);
    if (address.at && span_is(name, remote_source->name))
        request = (struct power_request){remote_source, span_copy(address)};
    else if (span_starts(text, "http") && requests->count)
        request = (struct power_request){remote_source, span_copy(text)};
    for (size_t i = 0; i < COUNT_OF(local_sources); i++)
        if (span_is(text, local_sources[i]->name))
            request.kind = local_sources[i];
    if (request.kind)
        APPEND(requests->items, requests->count) = request;
    requests->is_auto |= span_is(text, "auto");
    return request.kind || span_is(text, "auto");
}

void power_requests_fini(struct power_requests *requests) {
    for (size_t i = 0; i < requests->count; i++)
        free(requests->items[i].address);
    free(requests->items);
    *requests = (struct power_requests){0};
}
