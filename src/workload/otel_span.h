/* One OpenTelemetry span, from any exporter's JSON and any version of the GenAI conventions. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

struct otel_span {
    /* Hashes of ids; 0 if absent. */
    uint64_t trace, id, parent, conversation, response;
    bool is_call; /* to a model, and no agent's, tool's or other span */
    /* The rest is of a call whose messages were recorded. */
    json_t *request; /* as a data set's record */
    json_t *reply;   /* a message, or NULL */
    int64_t start_ns, end_ns;
};

/* Names in `ignored` the settings that it leaves out. Call otel_span_fini whatever it returns. */
bool otel_span_read(struct otel_span *span, struct span json, json_t *ignored, struct error *err);
void otel_span_fini(struct otel_span *span);
