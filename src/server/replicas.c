#include "server/replicas.h"

#include "server/ready.h"

struct server *replica_server(struct target *target, size_t index) {
    return index ? &target->others[index - 1] : &target->server;
}

bool replicas_init(struct target *target, struct error *err) {
    const struct text_list *urls = &target->options->urls;
    struct server_settings settings = target->server.settings;
    target->others = alloc_zeroed(urls->count, sizeof *target->others);
    while (target->other_count + 1 < urls->count) {
        settings.endpoint.url = urls->items[target->other_count + 1];
        if (!server_init(&target->others[target->other_count++], &target->waiter, &settings, err))
            return false;
    }
    return true;
}

bool replicas_wait(struct target *target, struct error *err) {
    struct server *first = &target->server;
    for (struct server *other = target->others; other < target->others + target->other_count;
         other++) {
        progress_await(&target->progress, other);
        if (!server_wait_until_ready(other, target->options->ready_timeout_ns, err))
            return false;
        server_disconnect(other);
        if (!api_templates_match(&first->template, &other->template))
            return fail(err,
                        "%s and %s are no replicas: their models (%s, %s), APIs or request fields "
                        "differ; measure them apart, or name the model with --model",
                        first->endpoint.url.authority, other->endpoint.url.authority,
                        first->model ? first->model : "none", other->model ? other->model : "none");
        if (other->context_tokens &&
            (!first->context_tokens || other->context_tokens < first->context_tokens))
            first->context_tokens = other->context_tokens;
        first->simulated |= other->simulated;
        first->ready_ns = other->ready_ns;
    }
    return true;
}

const struct server *replicas_find(struct target *target, bool answering) {
    for (size_t i = 0; i <= target->other_count; i++)
        if (server_answers(replica_server(target, i)) == answering)
            return replica_server(target, i);
    return NULL;
}

void replicas_fini(struct target *target) {
    for (size_t i = 0; i < target->other_count; i++)
        server_fini(&target->others[i]);
}
