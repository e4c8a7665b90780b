#include "recording/setup.h"

#include <stdlib.h>

#include "base/text.h"

void server_facts_describe(const struct server_facts *server, struct buf *out) {
    buf_printf(out, "%s%s", server->simulated ? "SIMULATED: " : "",
               server->engine ? server->engine : "an unknown engine");
    if (server->version)
        buf_printf(out, " %.60s", server->version);
    buf_printf(out, ", %.200s, %s API", server->model ? server->model : "no model name",
               server->api ? server->api : "no");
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

void setup_fini(struct run_setup *setup) {
    free(setup->urls.items);
    free(setup->data.ignored_fields.items);
    free(setup->launches);
    free(setup->resumes);
    text_store_fini(&setup->texts);
}
