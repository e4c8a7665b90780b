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
    request_write_body(target->template, &worker->conductor->generator, &stream->order,
                       &worker->body);
    return buf_span(&worker->body);
}

static void on_body(void *owner, struct span bytes) {
    struct stream *stream = owner;
    if (stream != stream->worker->lookout)
        reply_feed(&stream->reply, client_status(&stream->client), bytes,
                   stream->client.arrival.at_ns);
}

/* How much earlier than its stamp an event may have come, if it ended `offset` into the body. */
static int64_t timestamp_error_ns(const struct stream *stream, int64_t offset,
                                  int64_t unwatched_ns) {
    const struct arrival *arrival = &stream->client.arrival;
    enum { LINE_END_BYTES = 1 }; /* the LF of a CRLF comes after the event */
    bool followed = stream->reply.bytes - offset > LINE_END_BYTES ||
                    client_reply_has_ended(&stream->client) || arrival->more_queued;
    if (arrival->stamped && !followed)
        return 0;
    int64_t earliest_ns = max_i64(stream->seen_read_ns, stream->client.sent_ns);
    return max_i64(0, arrival->at_ns - max_i64(earliest_ns, arrival->read_ns - unwatched_ns));
}

static void count_output(struct stream *stream, int64_t at_ns, int64_t weight, int64_t gap_ns) {
    if (worker_count_output(stream->worker, at_ns, weight, gap_ns))
        stream->window_weight += weight;
    stream->seen_weight += weight;
}

/* All the events of one read share its stamp. */
static void account_for_output(struct stream *stream, int64_t unwatched_ns) {
    const struct reply *reply = &stream->reply;
    count_output(stream, reply->last_ns, reply->weight - stream->seen_weight,
                 stream->seen_events ? reply->last_ns - stream->seen_last_ns : 0);
    if (!stream->seen_events)
        stream->record.first_timestamp_error_ns =
            timestamp_error_ns(stream, reply->bytes_to_first, unwatched_ns);
    if (!stream->seen_events && stream->record.round)
        round_note_first_output(stream->worker->conductor, stream);
    stream->record.last_timestamp_error_ns =
        timestamp_error_ns(stream, reply->bytes_to_last, unwatched_ns);
    stream->seen_events = reply->events;
    stream->seen_last_ns = reply->last_ns;
    stream->settled_ns = 0;
}

/* Takes in what only the end of a reply shows. A failure's gaps stay out of the ITL. */
static void account_for_sequence(struct stream *stream, const struct sequence *sequence) {
    struct request_record *record = &stream->record;
    struct histogram *itl = &stream->worker->part->itl;
    for (size_t i = 0; i < sequence->moment_count; i++)
        count_output(stream, sequence->moments[i].at_ns, sequence->moments[i].weight, 0);
    stream->seen_events += (int64_t)sequence->moment_count;
    record->longest_gap_ns = max_i64(record->longest_gap_ns, sequence->gaps.max_ns);
    record->burst_gaps += (int32_t)sequence_burst_gaps(sequence);
    if (record->stage != STAGE_MEASURE || stream->reply.outcome != OUTCOME_OK)
        return;
    for (int64_t i = 0; i < sequence->gaps.count; i++)
        itl->buckets[sequence->gap_buckets[i]]++;
    tally_merge(&itl->tally, sequence->gaps);
}

static void take_counts(struct request_record *record, const struct reply *reply) {
    const struct reply_counts *counts = &reply->counts;
    const struct decoding *decoding = &counts->decoding;
    record->input_tokens =
        reply->usage.input_tokens > 0 ? reply->usage.input_tokens : UNKNOWN_COUNT;
    record->cached_tokens = reply->usage.cached_tokens;
    record->output_tokens = counts->output_tokens;
    record->hidden_tokens = counts->hidden_tokens;
    record->estimated = counts->estimated;
    record->choices = (uint16_t)(counts->choices > 1 ? counts->choices : 0);
    record->events = (int32_t)min_i64(reply->events, INT32_MAX);
    record->first_event_tokens = (int32_t)min_i64(decoding->opening_tokens, INT32_MAX);
    record->unplaced_tokens = (int32_t)min_i64(decoding->unplaced_tokens, INT32_MAX);
    record->decode_tokens = (int32_t)min_i64(decoding->tokens, INT32_MAX);
    if (decoding->tokens && decoding->duration_ns != reply->last_ns - reply->first_ns)
        record->decode_ns = decoding->duration_ns;
}

static void complete_record(struct stream *stream, int64_t done_ns) {
    const struct client *client = &stream->client;
    const struct reply *reply = &stream->reply;
    struct request_record *record = &stream->record;

    if (!stream->timed_from_due)
        record->start_ns = client->first_sent_ns ? client->first_sent_ns : stream->begun_ns;
    record->sent_ns = client->sent_ns;
    record->first_byte_ns = client->first_byte_ns;
    record->first_ns = reply->first_ns;
    record->first_answer_ns = reply->first_answer_ns;
    record->last_ns = reply->last_ns;
    record->done_ns = max_i64(done_ns, record->start_ns);

    record->connect_ns = client->sent_ns && client->exchanges == 1 ? client->connect_ns : 0;
    take_counts(record, reply);
    record->shared_tokens += request_spec_shared_text_tokens(&stream->order, record->input_tokens);
    if (reply->weight) {
        double share = (double)stream->window_weight / (double)reply->weight;
        record->window_tokens =
            round(share * record->output_tokens * 1e6) / 1e6; /* as it is saved */
    }
    record->status = (uint16_t)client_status(client);
    record->outcome = (uint8_t)reply->outcome;
    record->timings = reply->timings;
    record->resent = client->resent;
}

static void end_request(struct stream *stream, enum outcome transport, const char *reason,
                        int64_t done_ns) {
    struct reply *reply = &stream->reply;
    reply_end(reply, &(struct reply_ending){client_status(&stream->client), transport, reason,
                                            stream->pool->target->template->path,
                                            stream->client.sent_ns, done_ns});
    for (size_t i = 0; i < reply->sequence_count; i++)
        account_for_sequence(stream, &reply->sequences[i]);
    if (reply->events > stream->seen_events)
        account_for_output(stream, 0);
    complete_record(stream, done_ns);
    worker_finish(stream->worker, stream);
}

static void finish(struct stream *stream, enum outcome transport, const char *reason,
                   int64_t done_ns) {
    if (stream == stream->worker->lookout)
        stream->worker->lookout = NULL;
    else
        end_request(stream, transport, reason, done_ns);
    pool_return(stream->pool, stream);
}

static void break_off(struct stream *stream, enum outcome transport, const char *reason,
                      int64_t at_ns) {
    client_close(&stream->client);
    finish(stream, transport, reason, at_ns);
}

static void on_done(void *owner, enum outcome outcome, const char *reason) {
    struct stream *stream = owner;
    if (outcome == OUTCOME_OK && client_status(&stream->client) == 200)
        stream->worker->bodies_stay_open = false;
    finish(stream, outcome, reason,
           outcome == OUTCOME_OK ? stream->client.arrival.at_ns : clock_now_ns());
}

/* One stream at a time keeps its connection, so that one slow end costs no more than that. */
static void stop_waiting_for_the_end(struct stream *stream, int64_t at_ns) {
    if (stream->worker->lookout) {
        break_off(stream, OUTCOME_OK, NULL, at_ns);
        return;
    }
    end_request(stream, OUTCOME_OK, NULL, at_ns);
    stream->worker->lookout = stream;
}

static void on_read(void *owner, const struct arrival *arrival) {
    struct stream *stream = owner;
    struct worker *worker = stream->worker;
    const struct reply *reply = &stream->reply;
    int64_t unwatched_ns = lateness_at(&worker->lateness, arrival->read_ns);
    if (stream == worker->lookout)
        return;
    worker->part->reads++;
    worker->part->stamped_reads += arrival->stamped;
    if (reply->events > stream->seen_events)
        account_for_output(stream, unwatched_ns);
    else if (reply->shape == REPLY_DOCUMENT && !arrival->stamped)
        stream->record.last_timestamp_error_ns =
            timestamp_error_ns(stream, reply->bytes, unwatched_ns);
    stream->seen_read_ns = arrival->at_ns;
    if (client_reply_has_ended(&stream->client))
        return;
    if (reply_is_finished(reply) && !stream->finished_ns) {
        stream->finished_ns = arrival->at_ns;
        worker_note_tail(worker, stream);
    }
    if (reply_is_settled(reply) && !stream->settled_ns)
        stream->settled_ns = arrival->at_ns;
    if (reply->outcome != OUTCOME_OK)
        break_off(stream, OUTCOME_OK, NULL, arrival->at_ns);
    else if (reply_is_settled(reply) && worker->bodies_stay_open)
        stop_waiting_for_the_end(stream, arrival->at_ns);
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
    stream->client.path = pool->target->template->path;
    return stream;
}

void stream_send(struct stream *stream, const struct request_record *request,
                 const struct request_spec *order, int64_t now_ns) {
    stream->record = *request;
    stream->order = *order;
    stream->timed_from_due = request->start_ns;
    stream->begun_ns = now_ns;
    stream->seen_events = stream->seen_weight = stream->window_weight = stream->settled_ns = 0;
    stream->finished_ns = 0;
    const struct api_choices *choices = &stream->pool->target->template->choices;
    reply_begin(&stream->reply, choices->stream ? request->asked_output_tokens : 0);
    stream->reply.has_choices = choices->asks_for_several;
    stream->reply.transcript =
        stream->record.turn ? conversation_reply_text(stream->order.conversation) : NULL;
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
        stream->worker->bodies_stay_open |= stream != stream->worker->lookout;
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

    free(stream);
}
