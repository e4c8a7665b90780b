#include "workload/transcript.h"

#include <jansson.h>
#include <stdlib.h>

static bool is_whole(const struct transcribed_call *call) {
    struct buf quoted = {0};
    buf_add_text(&quoted, "\"");
    buf_add(&quoted, call->arguments.len ? buf_span(&call->arguments) : span_of("{}"));
    buf_add_text(&quoted, "\"");
    json_t *text = json_loadb(quoted.at, quoted.len, JSON_DECODE_ANY, NULL);
    json_t *arguments = text ? json_loads(json_string_value(text), JSON_ALLOW_NUL, NULL) : NULL;
    bool is = call->name.len && json_is_object(arguments);
    json_decref(arguments);
    json_decref(text);
    buf_fini(&quoted);
    return is;
}

static void call_fini(struct transcribed_call *call) {
    buf_fini(&call->id);
    buf_fini(&call->name);
    buf_fini(&call->arguments);
}

void transcript_drop_broken_calls(struct transcript *transcript) {
    size_t kept = 0;
    for (size_t i = 0; i < transcript->call_count; i++) {
        struct transcribed_call *call = &transcript->calls[i];
        if (!is_whole(call)) {
            call_fini(call);
            continue;
        }
        if (!call->id.len) /* Mistral's template takes only nine letters or digits */
            buf_printf(&call->id, "call%05zu", i);
        if (!call->arguments.len)
            buf_add_text(&call->arguments, "{}");
        transcript->calls[kept++] = *call;
    }
    transcript->call_count = kept;
}

void transcript_fini(struct transcript *transcript) {
    for (size_t i = 0; i < transcript->call_count; i++)
        call_fini(&transcript->calls[i]);
    free(transcript->calls);
    buf_fini(&transcript->text);
    *transcript = (struct transcript){0};
}
