#include "load/upload.h"

#define LONGEST_WORK_NS NS_PER_MS

/* A piece takes some tens of microseconds, and is the most that waits in memory for a socket. */
enum { ONE_WRITE_BYTES = 64 * 1024, PIECE_BYTES = 32 * 1024 };

void uploader_init(struct uploader *uploader) {
    *uploader = (struct uploader){0};
    TAILQ_INIT(&uploader->measuring);
    TAILQ_INIT(&uploader->writing);
}

static struct upload *next_upload(const struct uploader *uploader) {
    return TAILQ_FIRST(TAILQ_EMPTY(&uploader->writing) ? &uploader->measuring : &uploader->writing);
}

static void leave_queue(struct upload *upload) {
    if (upload->queue)
        TAILQ_REMOVE(upload->queue, upload, place);
    upload->queue = NULL;
}

static void join_queue(struct uploader *uploader, struct upload_queue *queue,
                       struct upload *upload) {
    if (!next_upload(uploader))
        uploader->paused_ns = clock_now_ns();
    leave_queue(upload);
    TAILQ_INSERT_TAIL(queue, upload, place);
    upload->queue = queue;
}

void upload_stop(struct upload *upload) {
    if (!upload->client)
        return;
    leave_queue(upload);
    buf_fini(&upload->headers);
    body_fini(&upload->body);
    upload->client = NULL;
}

/* The kernel takes megabytes at once, so the last write says nothing of a slow network. */
static void watch_transmission(struct upload *upload, struct client *client) {
    bool has_ended = upload->is_timed && connection_has_transmitted(client->connection);
    upload->transmitting = upload->is_timed && !has_ended ? client : NULL;
    upload->ended_ns = has_ended ? clock_now_ns() : 0;
}

static void keep_copy(struct upload *upload, struct span piece) {
    if (upload->copy)
        buf_add(upload->copy, piece);
}

void uploader_send(struct uploader *uploader, struct upload *upload, struct client *client,
                   const struct api_template *template, const struct request *request,
                   struct span headers) {
    struct body_cursor cursor = {0};
    const char *content_type = template->choices.api->content_type;
    upload_stop(upload);
    upload->transmitting = NULL;
    if (upload->copy) /* a resend begins again */
        upload->copy->len = 0;
    api_encode(template, request, &uploader->body);
    uploader->piece.len = 0;
    if (!body_read(&uploader->body, &cursor, ONE_WRITE_BYTES, &uploader->piece)) {
        client_write(client,
                     &(struct http_request){headers, buf_span(&uploader->piece), 0, content_type});
        watch_transmission(upload, client);
        keep_copy(upload, buf_span(&uploader->piece));
        return;
    }
    *upload = (struct upload){.client = client,
                              .body = uploader->body,
                              .content_type = content_type,
                              .copy = upload->copy,
                              .is_timed = upload->is_timed,
                              .cursor = cursor,
                              .body_bytes = uploader->piece.len,
                              .begun_ns = clock_now_ns(),
                              .waited_ns = upload->waited_ns};
    uploader->body = (struct body){0};
    buf_add(&upload->headers, headers);
    join_queue(uploader, &uploader->measuring, upload);
}

void uploader_resume(struct uploader *uploader, struct upload *upload) {
    if (upload->transmitting)
        watch_transmission(upload, upload->transmitting);
    else if (upload->client && !upload->queue)
        join_queue(uploader, &uploader->writing, upload);
}

static void write_piece(struct upload *upload, struct span piece) {
    struct client *client = upload->client;
    if (client->sent_ns) {
        client_write_more(client, piece);
        return;
    }
    client_write(client,
                 &(struct http_request){buf_span(&upload->headers), piece,
                                        upload->body_bytes - piece.len, upload->content_type});
    if (!client->resent)
        upload->waited_ns = client->sent_ns - upload->begun_ns;
}

static void advance(struct uploader *uploader, struct upload *upload) {
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a stopped upload is in no queue */
    if (upload->client->link != LINK_OPEN) { /* it will ask again, on a new connection */
        upload_stop(upload);
        return;
    }
    if (upload->queue == &uploader->measuring) {
        if (body_measure(&upload->body, &upload->cursor, PIECE_BYTES, &uploader->piece,
                         &upload->body_bytes))
            return;
        upload->cursor = (struct body_cursor){0};
        join_queue(uploader, &uploader->writing, upload);
        return;
    }
    uploader->piece.len = 0;
    bool has_more = body_read(&upload->body, &upload->cursor, PIECE_BYTES, &uploader->piece);
    write_piece(upload, buf_span(&uploader->piece));
    keep_copy(upload, buf_span(&uploader->piece));
    if (!has_more) {
        watch_transmission(upload, upload->client);
        upload_stop(upload);
    } else if (client_is_backed_up(upload->client)) {
        leave_queue(upload);
    }
}

/* It takes as long as the rest of the loop took, so that heavy reading cannot starve an upload. */
bool uploader_work(struct uploader *uploader, int64_t due_ns) {
    if (!next_upload(uploader))
        return false;
    int64_t now_ns = clock_now_ns();
    int64_t until_ns =
        min_i64(due_ns, now_ns + min_i64(now_ns - uploader->paused_ns, LONGEST_WORK_NS));
    do {
        advance(uploader, next_upload(uploader));
        uploader->paused_ns = clock_now_ns();
    } while (next_upload(uploader) && uploader->paused_ns < until_ns);
    return true;
}

void uploader_fini(struct uploader *uploader) {
    body_fini(&uploader->body);
    buf_fini(&uploader->piece);
}
