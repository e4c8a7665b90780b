#include "load/request.h"

void request_write_body(const struct api_template *template, const struct request_spec *spec,
                        struct buf *body) {
    struct request request;
    api_write_body(template, generator_compose(spec, &request), body);
    request_fini(&request);
}

void request_begin_reply(const struct api_template *template, const struct request_spec *spec,
                         struct reply *reply) {
    reply_begin(reply, &template->choices, template->choices.stream ? spec->output_tokens : 0);
    reply->transcript = spec->turn ? &spec->conversation->text : NULL;
}
