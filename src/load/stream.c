#include "load/stream.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "load/request.h"
#include "load/worker.h"

/* How long the end of the body may trail a settled reply before we take it that it will never come.
 */
#define END_OF_BODY_GRACE_NS NS_PER_S

static struct span on_request(void *owner) {
    struct stream *stream = owner;
    struct worker *worker = stream->worker;
    const struct load_target *target = stream->pool->target;
    request_write_body(target->template, &worker->conductor->feed, &stream->order, &worker->body);
    struct span body = buf_span(&worker->body);
    worker->request.len = 0;
    endpoint_write_request(target->endpoint, target->template->path, &body, &worker->request);
    return buf_span(&worker->request);
}

static void on_body(void *owner, struct span bytes) {
    struct stream *stream = owner;
    reply_feed(&stream->reply, stream->client.reader.status, bytes, stream->client.arrival.at_ns);
}

static void reserve_gaps(struct stream *stream, size_t count) {
    if (count <= stream->gap_room)
        return;
    stream->gap_room = count > 2 * stream->gap_room ? count : 2 * stream->gap_room;
    stream->gap_buckets = resize(stream->gap_buckets, stream->gap_room, sizeof(uint16_t));
}

/* How much earlier than its stamp an event may have come, if it ended `offset` into the body. */
static int64_t blur_ns(const struct stream *stream, int64_t offset, int64_t unwatched_ns) {
    const struct arrival *arrival = &stream->client.arrival;
    enum { LINE_END_BYTES = 1 }; /* the LF of a CRLF comes after the event */
    bool followed = stream->reply.bytes - offset > LINE_END_BYTES ||
                    stream->client.reader.complete || arrival->more_queued;
    if (arrival->stamped && !followed)
        return 0;
    int64_t earliest_ns = max_i64(stream->seen_read_ns, stream->client.sent_ns);
    return max_i64(0, arrival->at_ns - max_i64(earliest_ns, arrival->read_ns - unwatched_ns));
}

/* All the events of one read share its stamp: one gap before them, and none between them. */
static void account_for_output(struct stream *stream, int64_t unwatched_ns) {
    const struct reply *reply = &stream->reply;
    int64_t gap_ns = stream->seen_events ? reply->last_ns - stream->seen_last_ns : 0;
    int64_t weight = reply->weight - stream->seen_weight;
    if (worker_count_output(stream->worker, reply->last_ns, weight, gap_ns))
        stream->window_weight += weight;
    if (!stream->seen_events)
        stream->record.first_blur_ns = blur_ns(stream, reply->bytes_to_first, unwatched_ns);
    if (!stream->seen_events && stream->record.round)
        round_note_first_output(stream->worker->conductor, stream);
    stream->record.last_blur_ns = blur_ns(stream, reply->bytes_to_last, unwatched_ns);
    reserve_gaps(stream, (size_t)reply->events);
    for (; stream->gaps.count < reply->events - 1; gap_ns = 0) {
        stream->gap_buckets[stream->gaps.count] = histogram_bucket_of(gap_ns);
        tally_add(&stream->gaps, gap_ns);
    }
    stream->seen_events = reply->events;
    stream->seen_weight = reply->weight;
    stream->seen_last_ns = reply->last_ns;
}

static void complete_record(struct stream *stream, int64_t done_ns) {
    const struct client *client = &stream->client;
    const struct reply *reply = &stream->reply;
    struct request_record *record = &stream->record;
    struct reply_counts counts = reply_counts(reply);
    if (!stream->timed_from_due)
        record->start_ns = client->sent_ns ? client->sent_ns : stream->begun_ns;
    record->sent_ns = client->sent_ns;
    record->first_byte_ns = client->first_byte_ns;
    record->first_ns = reply->first_ns;
    record->first_answer_ns = reply->first_answer_ns;
    record->last_ns = reply->last_ns;
    record->done_ns = max_i64(done_ns, record->start_ns);
    record->longest_gap_ns = stream->gaps.max_ns;
    record->connect_ns = client->sent_ns && client->exchanges == 1 ? client->connect_ns : 0;
    record->input_tokens =
        reply->usage.input_tokens > 0 ? reply->usage.input_tokens : UNKNOWN_COUNT;
    record->cached_tokens = reply->usage.cached_tokens;
    record->output_tokens = counts.output_tokens;
    record->decode_tokens = counts.decode_tokens;
    record->hidden_tokens = counts.hidden_tokens;
    record->estimated = counts.estimated;
    record->events = (int32_t)min_i64(reply->events, INT32_MAX);
    record->first_event_tokens = (int32_t)reply->first_weight;
    if (reply->weight) {
        double share = (double)stream->window_weight / (double)reply->weight;
        record->window_tokens =
            round(share * counts.output_tokens * 1e6) / 1e6; /* as it is saved */
    }
    record->status = (uint16_t)client->reader.status;
    record->outcome = (uint8_t)reply->outcome;
    record->timings = reply->timings;
    record->resent = client->resent;
}

static void finish(struct stream *stream, enum outcome transport, const char *reason,
                   int64_t done_ns) {
    struct worker *worker = stream->worker;
    struct point_recording *point = worker->part;
    struct reply *reply = &stream->reply;
    reply_end(reply, stream->client.reader.status, transport, reason, done_ns);
    if (reply->events > stream->seen_events)
        account_for_output(stream, 0);
    complete_record(stream, done_ns);
    if (record_is_measured_ok(&stream->record)) {
        for (int64_t i = 0; i < stream->gaps.count; i++)
            point->itl.buckets[stream->gap_buckets[i]]++;
        tally_merge(&point->itl.tally, stream->gaps);
    }
    worker_finish(worker, stream);
    pool_return(stream->pool, stream);
}

static void break_off(struct stream *stream, enum outcome transport, const char *reason,
                      int64_t at_ns) {
    client_close(&stream->client);
    finish(stream, transport, reason, at_ns);
}

static void on_done(void *owner, enum outcome outcome, const char *reason) {
    struct stream *stream = owner;
    finish(stream, outcome, reason,
           outcome == OUTCOME_OK ? stream->client.arrival.at_ns : clock_now_ns());
}

static void on_read(void *owner, const struct arrival *arrival) {
    struct stream *stream = owner;
    struct worker *worker = stream->worker;
    const struct reply *reply = &stream->reply;
    int64_t unwatched_ns = lateness_at(&worker->lateness, arrival->read_ns);
    worker->part->reads++;
    worker->part->stamped_reads += arrival->stamped;
    if (reply->events > stream->seen_events)
        account_for_output(stream, unwatched_ns);
    else if (reply->shape == REPLY_DOCUMENT && !arrival->stamped)
        stream->record.last_blur_ns = blur_ns(stream, reply->bytes, unwatched_ns);
    stream->seen_read_ns = arrival->at_ns;
    if (stream->client.reader.complete)
        return;
    if (reply_is_settled(reply) && !stream->settled_ns)
        stream->settled_ns = arrival->at_ns;
    if (reply->outcome != OUTCOME_OK || (reply_is_settled(reply) && worker->bodies_stay_open))
        break_off(stream, OUTCOME_OK, NULL, arrival->at_ns);
}

static void on_idle_changed(void *owner) {
    struct stream *stream = owner;
    pool_note_link(stream->pool, stream);
}

static const struct client_hooks hooks = {on_request, on_body, on_read, on_done, on_idle_changed};

struct stream *stream_new(struct pool *pool) {
    struct stream *stream = alloc_zeroed(1, sizeof *stream);
    stream->pool = pool;
    stream->worker = pool->worker;
    client_init(&stream->client, &pool->worker->loop, pool->target->endpoint, &hooks, stream);
    return stream;
}

void stream_send(struct stream *stream, const struct request_record *request,
                 const struct order *order, int64_t now_ns) {
    stream->record = *request;
    stream->order = *order;
    stream->timed_from_due = request->start_ns;
    stream->begun_ns = now_ns;
    stream->seen_events = stream->seen_weight = stream->window_weight = stream->settled_ns = 0;
    stream->gaps = (struct tally){0};
    if (stream->pool->target->template->choices.stream)
        reserve_gaps(stream, (size_t)max_i64(stream->record.asked_output_tokens, 0));
    reply_begin(&stream->reply);
    stream->reply.transcript = stream->record.turn ? &stream->order.user->history : NULL;
    client_send(&stream->client);
}

void stream_give_up(struct stream *stream, enum outcome outcome, const char *reason,
                    int64_t now_ns) {
    if (stream->client.busy)
        break_off(stream, outcome, reason, now_ns);
}

void stream_check_timeouts(struct stream *stream, int64_t now_ns) {
    const struct load_job *job = stream->worker->job;
    client_check_connect_time(&stream->client, now_ns, job->connect_timeout_ns);
    if (!stream->client.busy)
        return;
    if (stream->settled_ns && now_ns - stream->settled_ns > END_OF_BODY_GRACE_NS) {
        stream->worker->bodies_stay_open = true;
        break_off(stream, OUTCOME_OK, NULL, now_ns);
    } else if (now_ns - stream->begun_ns > job->request_timeout_ns) {
        break_off(stream, OUTCOME_TIMEOUT, "not finished within --timeout", now_ns);
    } else if (stream->seen_events && now_ns - stream->seen_last_ns > job->idle_timeout_ns) {
        break_off(stream, OUTCOME_STALLED, "no further output within --idle-timeout", now_ns);
    }
}

void stream_free(struct stream *stream) {
    client_close(&stream->client);
    reply_fini(&stream->reply);
    free(stream->gap_buckets);
    free(stream);
}
