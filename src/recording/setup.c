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
    text_add_clean(out,
                   span_of(server->model       ? server->model
                           : server->is_of_mix ? "each class's model"
                                               : "no model name"),
                   MAX_MODEL_BYTES);
    buf_printf(out, ", %s API",
               server->api         ? server->api
               : server->is_of_mix ? "each class's"
                                   : "no");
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

void data_facts_fini(struct data_facts *data) {
    free(data->ignored_fields.items);
    free(data->models.items);
}

const struct class_facts *setup_class_named(const struct run_setup *setup, const char *name) {
    for (size_t i = 0; i < setup->class_count; i++)
        if (!strcmp(setup->classes[i].name, name))
            return &setup->classes[i];
    return NULL;
}

void setup_drop_classes(struct run_setup *setup) {
    for (size_t i = 0; i < setup->class_count; i++)
        data_facts_fini(&setup->classes[i].data);
    free(setup->classes);
    setup->classes = NULL;
    setup->class_count = 0;
}

void setup_fini(struct run_setup *setup) {
    setup_drop_classes(setup);
    free(setup->urls.items);
    data_facts_fini(&setup->data);
    free(setup->launches);
    free(setup->resumes);
    text_store_fini(&setup->texts);
}
