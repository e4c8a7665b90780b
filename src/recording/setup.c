#include "recording/setup.h"

#include <stdlib.h>

#include "base/text.h"

enum { MAX_VERSION_BYTES = 60, MAX_MODEL_BYTES = 200 };

void server_facts_describe(const struct server_facts *server, struct buf *out) {
    buf_printf(out, "%s%s", server->simulated ? "SIMULATED: " : "",
               server->engine ? server->engine : "an unknown engine");
    if (server->version) {
        buf_add_text(out, " ");
        text_add_clean(out, span_of(server->version), MAX_VERSION_BYTES);
    }
    buf_add_text(out, ", ");
    /* Cutting comes after masking, or part of a secret could be left. */
    text_add_clean(out, span_of(server->model ? server->model : "no model name"), MAX_MODEL_BYTES);
    buf_printf(out, ", %s API", server->api ? server->api : "no");
}

char *setup_keep(struct run_setup *setup, const char *text) {
    if (!text)
        return NULL;
    struct buf clean = {0};
    text_add_clean(&clean, span_of(text), SIZE_MAX);
    return text_store_keep(&setup->texts, buf_text(&clean));
}

const char *setup_url(const struct run_setup *setup, size_t replica) {
    return replica < setup->urls.count && setup->urls.items[replica] ? setup->urls.items[replica]
                                                                     : "";
}

void setup_drop_classes(struct run_setup *setup) {
    for (size_t i = 0; i < setup->class_count; i++)
        free(setup->classes[i].data.ignored_fields.items);
    free(setup->classes);
    setup->classes = NULL;
    setup->class_count = 0;
}

void setup_fini(struct run_setup *setup) {
    setup_drop_classes(setup);
    free(setup->urls.items);
    free(setup->data.ignored_fields.items);
    free(setup->launches);
    free(setup->resumes);
    text_store_fini(&setup->texts);
}
