#include "server/progress.h"

#include "analysis/stats.h"
#include "base/console.h"
#include "base/text.h"

void progress_activity(struct progress *progress, const char *activity) {
    *progress = (struct progress){
        .activity = activity, .fetcher = progress->fetcher, .since_ns = clock_now_ns()};
    console_clear_status();
}

void progress_await(struct progress *progress, const struct server *server) {
    progress_activity(progress, NULL);
    progress->awaited_server = server;
}

void progress_show(struct progress *progress) {
    struct buf topic = {0}, detail = {0};
    int64_t elapsed_ns = clock_now_ns() - progress->since_ns;
    if (progress->awaited_server && elapsed_ns > NS_PER_S / 10) {
        struct span awaited = buf_span(&progress->awaited_server->awaited);
        buf_printf(&topic, "%.*s", (int)awaited.len, awaited.at);
        buf_printf(&detail, "waiting %s for %s", text_duration(elapsed_ns).text, buf_text(&topic));
    } else if (progress->activity && elapsed_ns > NS_PER_S / 2) {
        buf_add_text(&topic, progress->activity);
        buf_printf(&detail, "%s, %s so far", progress->activity, text_duration(elapsed_ns).text);
    } else if (progress->describe) {
        progress->describe(progress->context, &topic, &detail);
    }
    const struct fetcher *fetcher = progress->fetcher;
    if (detail.len && fetcher && fetcher->backoff.until_ns > clock_now_ns()) {
        buf_add_text(&topic, ", rate limited");
        buf_printf(&detail, "; the server refused a request, so the next goes in %s",
                   text_duration(fetcher->backoff.until_ns - clock_now_ns()).text);
    }
    if (detail.len)
        console_status(buf_text(&topic), buf_text(&detail));
    buf_fini(&topic);
    buf_fini(&detail);
}
