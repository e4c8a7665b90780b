#include "wire/reply.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/json_scan.h"
#include "wire/http.h"

enum { MAX_ERROR_BODY_BYTES = 64 * 1024, MAX_STREAM_BYTES = 1 << 30 };

void reply_begin(struct reply *reply) {
    sse_reset(&reply->sse);
    buf_fini(&reply->document);
    buf_fini(&reply->message);
    *reply = (struct reply){.usage = NO_USAGE,
                            .timings = NO_TIMINGS,
                            .running_count = UNKNOWN_COUNT,
                            .sse = reply->sse};
}

void reply_fini(struct reply *reply) {
    reply_begin(reply);
    sse_fini(&reply->sse);
}

/* The first fault is the cause; later ones follow from it. */
static void set_fault(struct reply *reply, enum outcome outcome, const char *what,
                      struct span server_text) {
    if (reply->outcome != OUTCOME_OK)
        return;
    reply->outcome = outcome;
    buf_add_text(&reply->message, what);
    if (*what && span_trim(server_text).len)
        buf_add_text(&reply->message, ": ");
    event_add_error_message(&reply->message, server_text);
}

static void set_json_fault(struct reply *reply, const char *what, struct span text) {
    if (json_scan_is_too_deep(text))
        set_fault(reply, OUTCOME_TOO_LARGE, "the nesting is over the limit of 128 levels",
                  span_of(""));
    else
        set_fault(reply, OUTCOME_MALFORMED, what, text);
}

static void take_known(int32_t *kept, int32_t given) {
    if (given != UNKNOWN_COUNT)
        *kept = given;
}

/* Keeps what any event may say. False if it reports a failure. */
static bool absorb(struct reply *reply, struct event *event, struct span json) {
    if (event->added_tokens != UNKNOWN_COUNT) {
        reply->running_count = (int32_t)max_i64(reply->usage.output_tokens, 0);
        event->usage.output_tokens =
            (int32_t)min_i64((int64_t)reply->running_count + event->added_tokens, INT32_MAX);
    }
    if (event->has_text_output)
        reply->ends_with_body = !event->has_finish_field;
    if (reply->transcript)
        buf_add(reply->transcript, event->text);
    if (event->has_timings)
        reply->timings = event->timings;
    if (event->is_error)
        set_fault(reply, OUTCOME_SERVER_ERROR, "", json);
    else if (event->finish == FINISH_ABORT)
        set_fault(reply, OUTCOME_SERVER_ERROR, "the server aborted the request", span_of(""));
    if (event->finish != FINISH_NONE)
        reply->finish = event->finish;
    take_known(&reply->usage.input_tokens, event->usage.input_tokens);
    take_known(&reply->usage.output_tokens, event->usage.output_tokens);
    take_known(&reply->usage.cached_tokens, event->usage.cached_tokens);
    take_known(&reply->usage.reasoning_tokens, event->usage.reasoning_tokens);
    return reply->outcome == OUTCOME_OK;
}

static void count_output(struct reply *reply, const struct event *event, int64_t at_ns) {
    bool has_text = event->has_answer || event->has_reasoning;
    int32_t count = event->usage.output_tokens, before = reply->running_count;
    if (has_text && count == 0)
        count = UNKNOWN_COUNT; /* a placeholder: text is never zero tokens */
    /* After a count that stood still while text came, a larger one is only the total. */
    bool rose = before != UNKNOWN_COUNT && count > before && (has_text || !reply->count_is_stale);
    /* The only token of a reply may be part of a character, and show no text. */
    bool is_lone_token = !reply->events && count == 1 && event->finish == FINISH_LENGTH;
    if (!has_text && !rose && !is_lone_token) {
        if (count != UNKNOWN_COUNT)
            reply->count_is_stale = false;
        if (count != UNKNOWN_COUNT && !reply->events)
            reply->running_count = count;
        return;
    }
    int64_t weight = 1;
    if (!reply->events) {
        weight = reply->first_weight = max_i64(count, 1);
        reply->first_ns = at_ns;
        reply->bytes_to_first = reply->bytes;
    } else if (rose || (reply->count_runs && count != UNKNOWN_COUNT && count == before)) {
        weight = count - before;
        reply->count_runs = true;
    }
    if (event->has_answer && !reply->first_answer_ns)
        reply->first_answer_ns = at_ns;
    reply->count_is_stale = count <= before && !(reply->count_runs && count != UNKNOWN_COUNT);
    reply->running_count = count;
    reply->streamed_reasoning |= event->has_reasoning;
    reply->has_output = true;
    reply->events++;
    reply->weight += weight;
    reply->last_ns = at_ns;
    reply->bytes_to_last = reply->bytes;
}

static void read_event(struct reply *reply, struct sse_event raw, int64_t at_ns, bool cut_off) {
    struct event event;
    if (raw.kind == SSE_ERROR) {
        set_fault(reply, OUTCOME_SERVER_ERROR, "", raw.data);
    } else if (event_scan(raw.data, &event)) {
        if (absorb(reply, &event, raw.data))
            count_output(reply, &event, at_ns);
    } else if (span_is(span_trim(raw.data), "[DONE]")) {
        reply->has_end_marker = true;
    } else if (raw.kind == SSE_MESSAGE && span_trim(raw.data).len && !cut_off &&
               !reply->has_end_marker) {
        set_json_fault(reply, "an event is not a JSON object", raw.data);
    }
}

static void feed_stream(struct reply *reply, struct span bytes, int64_t at_ns, bool cut_off) {
    int64_t total = reply->bytes + (int64_t)bytes.len;
    if (total > MAX_STREAM_BYTES)
        set_fault(reply, OUTCOME_TOO_LARGE, "the stream is over the limit of 1 GiB", span_of(""));
    if (reply->transcript && reply->transcript->len > REPLY_MAX_DOCUMENT_BYTES)
        set_fault(reply, OUTCOME_TOO_LARGE, "the conversation is over the limit of 64 MiB",
                  span_of(""));
    while (bytes.len && reply->outcome == OUTCOME_OK) {
        struct sse_event raw;
        enum sse_step step = sse_next(&reply->sse, &bytes, &raw);
        reply->bytes = total - (int64_t)bytes.len;
        if (step == SSE_EVENT)
            read_event(reply, raw, at_ns, cut_off);
        else if (step == SSE_TOO_LARGE)
            set_fault(reply, OUTCOME_TOO_LARGE, "an event is over the limit of 16 MiB",
                      span_of(""));
    }
}

static void set_http_fault(struct reply *reply, int status) {
    char what[80];
    snprintf(what, sizeof what, "HTTP %d %s", status, http_reason(status));
    set_fault(reply, OUTCOME_HTTP, what, buf_span(&reply->document));
}

void reply_feed(struct reply *reply, int status, struct span bytes, int64_t at_ns) {
    /* Go by the body: servers ignore "stream", and mislabel what they send. */
    if (reply->shape == REPLY_UNSEEN) {
        struct span start = span_trim(bytes);
        if (!start.len)
            return;
        bool whole = status != 200 || start.at[0] == '{' || start.at[0] == '<';
        reply->shape = whole ? REPLY_DOCUMENT : REPLY_STREAM;
        bytes = span_after(bytes, (size_t)(start.at - bytes.at)); /* wherever the read ended */
    }
    if (reply->shape == REPLY_STREAM)
        feed_stream(reply, bytes, at_ns, false);
    else if (status != 200 && reply->document.len > MAX_ERROR_BODY_BYTES)
        set_http_fault(reply, status);
    else if (reply->document.len + bytes.len > REPLY_MAX_DOCUMENT_BYTES)
        set_fault(reply, OUTCOME_TOO_LARGE, "the reply is over the limit of 64 MiB", span_of(""));
    else
        buf_add(&reply->document, bytes);
}

static void read_document(struct reply *reply, int64_t at_ns) {
    struct span json = buf_span(&reply->document);
    struct event event;
    if (!event_scan(json, &event)) {
        set_json_fault(reply, "the reply is neither events nor a JSON object", json);
    } else if (absorb(reply, &event, json)) {
        reply->has_end_marker = true;
        reply->has_embeddings = event.has_embeddings;
        reply->has_output = event.has_embeddings || event.has_answer || event.has_reasoning ||
                            event.usage.output_tokens > 0;
        reply->last_ns = at_ns;
    }
}

void reply_end(struct reply *reply, int status, enum outcome transport, const char *reason,
               int64_t at_ns) {
    if (status && status != 200 && transport != OUTCOME_CANCELLED)
        set_http_fault(reply, status);
    else if (reply->shape == REPLY_DOCUMENT && transport == OUTCOME_OK)
        read_document(reply, at_ns);
    else if (reply->shape == REPLY_STREAM) /* some servers leave the last blank line out */
        feed_stream(reply, span_of("\n\n"), at_ns, true);
    bool finished = reply->finish != FINISH_NONE || reply->has_end_marker ||
                    (reply->ends_with_body && transport == OUTCOME_OK);
    /* Once the generation has finished, only broken framing can spoil it. */
    if (transport != OUTCOME_OK && (!finished || transport == OUTCOME_MALFORMED))
        set_fault(reply, transport, reason, span_of(""));
    else if (!reply->has_output)
        set_fault(reply, OUTCOME_EMPTY, "the reply held no output", span_of(""));
    else if (!finished)
        set_fault(reply, OUTCOME_TRUNCATED, "the stream ended with no finish reason or [DONE]",
                  span_of(""));
    buf_fini(&reply->document);
}

struct reply_counts reply_counts(const struct reply *reply) {
    if (reply->has_embeddings)
        return (struct reply_counts){.output_tokens = UNKNOWN_COUNT};
    int64_t tokens = reply->usage.output_tokens;
    /* A count that stopped rising while output went on is not the total. */
    bool counted = tokens > 0 && !(reply->count_is_stale && tokens < reply->weight);
    if (reply->shape != REPLY_STREAM)
        return (struct reply_counts){counted ? (int32_t)tokens : UNKNOWN_COUNT, 0, 0, !counted};
    if (!counted)
        tokens = min_i64(reply->weight, INT32_MAX);
    int64_t hidden = 0;
    if (!reply->streamed_reasoning)
        hidden = clamp_i64(reply->usage.reasoning_tokens, 0, tokens - reply->events);
    int64_t untimed = max_i64(reply->first_weight, reply->count_runs ? 1 : 1 + hidden);
    int64_t timed = reply->count_runs ? min_i64(tokens, reply->weight) : tokens;
    return (struct reply_counts){
        .output_tokens = (int32_t)tokens,
        .decode_tokens = reply->events > 1 ? (int32_t)max_i64(timed - untimed, 0) : 0,
        .hidden_tokens = (int32_t)hidden,
        .estimated = !counted,
    };
}
