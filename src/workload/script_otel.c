/* OpenTelemetry's GenAI spans. A conversation, or else a trace, is a session. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/random.h"
#include "workload/dialogue.h"
#include "workload/otel_span.h"

/* By which the clocks of two services may differ. */
#define SKEW_NS (100 * NS_PER_MS)

struct call {
    int64_t line, start_ns, end_ns;
    uint64_t trace, id, parent, conversation;
    uint64_t prompt; /* a hash */
    size_t first_said, end_said;
    struct said reply;
    uint32_t session; /* 1 + the index of its session's first call; 0 if it is left out */
    struct step step;
};

struct otel {
    struct span json; /* the record at hand */
    struct record record;
    struct buf text;
    struct dialogue dialogue; /* of all the calls */
    struct call *calls;
    uint64_t *conversations;
    size_t call_count, conversation_count;
    struct id_map by_id, by_export; /* 1 + an index into the calls */
    struct id_map by_trace;         /* 1 + an index into the conversations */
};

static uint64_t hash_said(uint64_t hash, struct said said) {
    return random_mix(hash, (uint64_t)said.speaker << 32 | said.message);
}

static struct span text_of(struct otel *otel, json_t *value) {
    otel->text.len = 0;
    json_add_text(&otel->text, json_incref(value), JSON_COMPACT | JSON_SORT_KEYS);
    return buf_span(&otel->text);
}

/* The same for a span that was exported twice, and for two that record one response. */
static uint64_t export_key(const struct otel_span *span) {
    return random_mix(random_mix(span->trace, span->response ? span->response : span->id),
                      (uint64_t)span->start_ns);
}

static bool add_call(struct script_reader *reader, const struct otel_span *span,
                     struct error *err) {
    struct otel *otel = reader->state;
    struct dialogue *dialogue = &otel->dialogue;
    struct call call = {
        reader->line, span->start_ns, span->end_ns,       span->trace,
        span->id,     span->parent,   span->conversation, .first_said = dialogue->count,
        .session = 1};
    call.step.latency_ns = span->end_ns - span->start_ns;
    struct json_scan scan = json_scan_of(text_of(otel, span->request));
    record_scan(&otel->record, &scan);
    if (scan.broken)
        return fail(err, "a span's messages nest over the limit of %d levels", JSON_SCAN_MAX_DEPTH);
    dialogue_forget_calls(dialogue);
    if (!script_check_pause(call.step.latency_ns, err) ||
        !dialogue_add_record(dialogue, reader, &otel->record, &call.step, err))
        return false;
    call.end_said = dialogue->count;
    if (span->reply && !json_scan_is_too_deep(text_of(otel, span->reply)) &&
        !dialogue_add_json(dialogue, reader, buf_span(&otel->text), SPEAKER_MODEL, err))
        return false;
    if (dialogue->count > call.end_said)
        call.reply = dialogue->items[dialogue->count - 1];
    call.step.reply_bytes = said_bytes(call.reply, reader->builder.scripts);
    for (size_t i = call.first_said; i < call.end_said; i++)
        call.prompt = hash_said(call.prompt, dialogue->items[i]);
    if (call.end_said == call.first_said) {
        script_ignore(reader, span_of("calls without messages"));
        return true;
    }
    APPEND(otel->calls, otel->call_count) = call;
    id_map_set(&otel->by_id, random_mix(call.trace, call.id), (uint32_t)otel->call_count);
    id_map_set(&otel->by_export, export_key(span), (uint32_t)otel->call_count);
    return script_check_text_room(reader, err);
}

static bool add_span(struct script_reader *reader, struct span json, struct error *err) {
    struct otel *otel = reader->state;
    struct otel_span span;
    bool ok = otel_span_read(&span, json, reader->builder.scripts->ignored, err);
    if (span.conversation && !id_map_get(&otel->by_trace, span.trace)) {
        APPEND(otel->conversations, otel->conversation_count) = span.conversation;
        id_map_set(&otel->by_trace, span.trace, (uint32_t)otel->conversation_count);
    }
    if (span.is_call && !span.request)
        script_ignore(reader, span_of("calls without messages"));
    else if (span.request && (span.id || span.response) &&
             id_map_get(&otel->by_export, export_key(&span)))
        script_ignore(reader, span_of("calls that were recorded twice"));
    else if (span.request)
        ok = ok && add_call(reader, &span, err);
    otel_span_fini(&span);
    return ok;
}

/* `json` is a span, or has spans somewhere within it. */
static bool add_spans(struct script_reader *reader, struct span json, struct error *err) {
    struct span list =
        json_member_among(json, "spans scopeSpans scope_spans resourceSpans "
                                "resource_spans instrumentationLibrarySpans batches data");
    if (!span_starts(list, "["))
        return add_span(reader, json, err);
    struct json_scan scan = json_scan_of(list);
    json_scan_enter(&scan, '[');
    for (size_t number = 1; json_scan_element(&scan); number++)
        if (!add_spans(reader, json_scan_raw(&scan), err))
            return fail_within(err, "item %zu", number);
    return true;
}

static void scan_record(struct script_reader *reader, struct json_scan *scan) {
    ((struct otel *)reader->state)->json = json_scan_raw(scan);
}

static bool keep_record(struct script_reader *reader, struct error *err) {
    return add_spans(reader, ((struct otel *)reader->state)->json, err);
}

/* A framework and the client within it may both record one call. */
static void leave_out_wrappers(struct script_reader *reader) {
    struct otel *otel = reader->state;
    for (const struct call *call = otel->calls; call < otel->calls + otel->call_count; call++) {
        uint32_t index =
            call->parent ? id_map_get(&otel->by_id, random_mix(call->trace, call->parent)) : 0;
        struct call *outer = index ? &otel->calls[index - 1] : NULL;
        if (!outer || outer == call || !call->session || outer->end_ns < call->end_ns ||
            outer->start_ns > call->start_ns ||
            otel->dialogue.items[outer->end_said - 1].message !=
                otel->dialogue.items[call->end_said - 1].message)
            continue;
        outer->session = 0;
        script_ignore(reader, span_of("calls that were recorded twice"));
    }
}

static void number_sessions(struct otel *otel) {
    struct id_map sessions = {0};
    for (uint32_t i = 0; i < otel->call_count; i++) {
        struct call *call = &otel->calls[i];
        uint32_t named = id_map_get(&otel->by_trace, call->trace);
        uint64_t key = named ? otel->conversations[named - 1] : call->trace;
        key = call->conversation ? call->conversation : key;
        if (!id_map_get(&sessions, key))
            id_map_set(&sessions, key, i + 1);
        call->session = call->session ? id_map_get(&sessions, key) : 0;
    }
    id_map_fini(&sessions);
}

static int by_session_and_time(const void *left, const void *right) {
    const struct call *a = left, *b = right;
    if (a->session != b->session)
        return a->session < b->session ? -1 : 1;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    return a->first_said < b->first_said ? -1 : 1;
}

/* One session's calls, whose indices are their steps'. */
struct session {
    struct script_reader *reader;
    const struct call *calls;
    struct id_map replies; /* 1 + the step that gave each, by its key and by its place */
    uint32_t *sources;     /* what the call at hand waits for */
    size_t source_count;
};

/* A reply is known again by its first tool call's id, or else by its text. 0 if it has neither. */
static uint64_t key_of_reply(const struct scripts *scripts, struct said said) {
    if (!said.message)
        return 0;
    const struct stored_message *message = &scripts->messages[said.message - 1];
    struct span text = span_trim(scripts_text(
        scripts, message->call_count ? scripts->calls[message->first_call].id : message->text));
    return text.len ? random_hash(message->call_count > 0, text) : 0;
}

static bool waits_for(const struct script_builder *builder, uint32_t index, uint32_t other) {
    const struct step *step = script_step(builder->scripts, &builder->script, index);
    for (uint32_t i = 0; i < step->wait_count; i++)
        if (builder->scripts->waits[step->first_wait + i].step == other)
            return true;
    return false;
}

/* The step whose reply the message is, or NO_STEP. `before` is a hash of what precedes it, which
 * tells equal replies apart. */
static uint32_t find_source(struct session *session, const struct call *call, struct said said,
                            uint64_t before) {
    uint64_t key = key_of_reply(session->reader->builder.scripts, said);
    uint32_t found = id_map_get(&session->replies, random_mix(before, key));
    found = found ? found : id_map_get(&session->replies, key);
    if (!key || !found || session->calls[found - 1].end_ns > call->start_ns + SKEW_NS)
        return NO_STEP;
    id_map_set(&session->replies, random_mix(before, key), found);
    while (session->source_count && waits_for(&session->reader->builder, found - 1,
                                              session->sources[session->source_count - 1]))
        session->source_count--;
    return APPEND(session->sources, session->source_count) = found - 1;
}

/* Waits too for the last of the calls that ran wholly since `since_ns`, as a sub-agent's do. */
static void find_sources_by_time(struct session *session, const struct call *call,
                                 int64_t since_ns) {
    const struct call *latest = NULL;
    for (uint32_t i = (uint32_t)(call - session->calls);
         i-- && session->calls[i].start_ns >= since_ns;) {
        const struct call *other = &session->calls[i];
        if (other->end_ns > call->start_ns || (latest && other->end_ns <= latest->start_ns))
            continue;
        latest = latest ? latest : other;
        APPEND(session->sources, session->source_count) = i;
    }
}

static int64_t sources_end_ns(const struct session *session) {
    int64_t end_ns = session->calls->start_ns;
    for (size_t i = 0; i < session->source_count; i++)
        end_ns = max_i64(end_ns, session->calls[session->sources[i]].end_ns);
    return end_ns;
}

static bool add_step(struct session *session, const struct call *call, struct error *err) {
    struct script_builder *builder = &session->reader->builder;
    const struct otel *otel = session->reader->state;
    struct step step = call->step;
    uint64_t before = 0;
    session->source_count = 0;
    for (size_t i = call->first_said; i < call->end_said; i++) {
        struct said said = otel->dialogue.items[i];
        if (said.speaker == SPEAKER_MODEL)
            said.step = find_source(session, call, said, before);
        before = hash_said(before, said);
        step.passage = said_add(said, builder, step.passage);
    }
    find_sources_by_time(session, call, sources_end_ns(session));
    int64_t pause_ns = call->start_ns - sources_end_ns(session);
    if (!session->source_count)
        script_add_wait(builder, NO_STEP, pause_ns);
    for (size_t i = 0; i < session->source_count; i++)
        script_add_wait(builder, session->sources[i], pause_ns);
    uint64_t key = key_of_reply(builder->scripts, call->reply);
    id_map_set(&session->replies, key, builder->script.step_count + 1);
    id_map_set(&session->replies, random_mix(call->prompt, key), builder->script.step_count + 1);
    session->reader->line = call->line;
    return script_check_pause(pause_ns, err) && script_add_step(builder, step, err);
}

static bool add_sessions(struct script_reader *reader, struct error *err) {
    struct otel *otel = reader->state;
    if (!otel->call_count)
        return true;
    leave_out_wrappers(reader);
    number_sessions(otel);
    qsort(otel->calls, otel->call_count, sizeof *otel->calls, by_session_and_time);
    bool ok = true;
    for (const struct call *call = otel->calls, *end = call + otel->call_count; ok && call < end;) {
        if (!call->session) {
            call++;
            continue;
        }
        struct session session = {reader, .calls = call};
        script_begin(&reader->builder);
        for (; ok && call < end && call->session == session.calls->session; call++)
            ok = add_step(&session, call, err);
        script_end(&reader->builder);
        id_map_fini(&session.replies);
        free(session.sources);
    }
    return ok;
}

static void otel_fini(void *state) {
    struct otel *otel = state;
    record_fini(&otel->record);
    buf_fini(&otel->text);
    free(otel->dialogue.items);
    free(otel->calls);
    free(otel->conversations);
    id_map_fini(&otel->by_id);
    id_map_fini(&otel->by_export);
    id_map_fini(&otel->by_trace);
}

const struct script_format otel_format = {
    .kind = "otel",
    .state_bytes = sizeof(struct otel),
    .scan = scan_record,
    .keep = keep_record,
    .finish = add_sessions,
    .fini = otel_fini,
    .if_empty = "no span has gen_ai.input.messages or gen_ai.prompt.0.content; record with "
                "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT set, so that spans hold them"};
