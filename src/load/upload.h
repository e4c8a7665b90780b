/* Writes a worker's requests. A small one is a single write. A large one is made twice, a piece at
 * a time between turns of the loop: once to learn its length, and once as the socket takes it. */
#pragma once

#include <sys/queue.h>

#include "api/template.h"
#include "net/client.h"

TAILQ_HEAD(upload_queue, upload);

/* A channel's large request. Zeroed, there is none. */
struct upload {
    struct client *client; /* NULL unless one is under way */
    struct buf headers;
    const char *content_type;
    struct body body;
    struct body_cursor cursor;
    size_t body_bytes; /* so far, until it is measured */
    int64_t begun_ns;
    int64_t waited_ns; /* from then to the first write, of the latest that was not a resend */
    struct upload_queue *queue; /* NULL while the socket is full */
    TAILQ_ENTRY(upload) place;
    /* These four are for a small request too. Set the first two before uploader_send. */
    struct buf *copy; /* gets the body as it is written; may be NULL */
    bool is_timed;
    struct client *transmitting; /* all is written, and the kernel still holds some of it */
    int64_t ended_ns;            /* when the kernel had sent it all */
};

/* One upload is served until it ends or its socket fills. Taking turns would add the time for all
 * of them to the latency of each. */
struct uploader {
    struct upload_queue measuring, writing;
    int64_t paused_ns; /* when it last gave the loop back */
    struct body body;  /* these two are reused, so that a small request allocates nothing */
    struct buf piece;
};

void uploader_init(struct uploader *uploader);
/* Answers a client's `request` hook. What `request` borrows must last until upload_stop. */
void uploader_send(struct uploader *uploader, struct upload *upload, struct client *client,
                   const struct api_template *template, const struct request *request,
                   struct span headers);
/* Answers a client's `drained` hook. */
void uploader_resume(struct uploader *uploader, struct upload *upload);
/* Does a little, and stops by `due_ns` if it can. Returns false if there was nothing to do. */
bool uploader_work(struct uploader *uploader, int64_t due_ns);
void uploader_fini(struct uploader *uploader);
/* Harmless if none is under way. */
void upload_stop(struct upload *upload);
