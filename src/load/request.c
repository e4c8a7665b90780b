#include "load/request.h"

struct joints request_joints(const struct api *api) {
    return (struct joints){api->before_reply, api->after_reply, api->between_inputs,
                           api->after_system};
}

void request_write_body(const struct api_template *template, const struct generator *generator,
                        const struct request_spec *order, struct buf *body) {
    struct body_shape shape = {order->form != FORM_TEXT ? PROMPT_MEMBERS
                               : order->has_system_role ? PROMPT_SYSTEM_AND_TEXT
                                                        : PROMPT_TEXT,
                               order->output_tokens, order->fields, order->traits};
    api_begin_body(template, &shape, body);
    generator_write(generator, order, body);
    api_end_body(template, &shape, body);
}
