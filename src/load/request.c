#include "load/request.h"

struct joints request_joints(const struct api *api) {
    return (struct joints){api->before_reply, api->after_reply, api->between_inputs};
}

void request_write_body(const struct api_template *template, const struct feed *feed,
                        const struct order *order, struct buf *body) {
    bool is_text = order->form == FORM_TEXT;
    api_begin_body(template, is_text, body);
    feed_write(feed, order, body);
    api_end_body(template, is_text, order->output_tokens, body);
}
