/* A call continues the stream whose last prompt it extends. Otherwise it forks a new one, which is
 * joined to its source again if that never went on: its history had only been rewritten. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "workload/agent_log.h"

/* Each call is compared with every stream of its agent. */
enum { MOST_STREAMS = 5000 };

/* After this long, a prompt that keeps under half of another is a new conversation. */
#define LONGEST_SEAM_NS (3600 * NS_PER_S)

struct stream {
    uint32_t first;
    const struct agent_call *tail,
        *source;           /* its last call with ids; the one that it forked from */
    int32_t shared_tokens; /* with the source */
    struct stream *joined_to;
};

struct finder {
    struct agent_log *log;
    const struct script_builder *builder;
    struct stream *streams;
    size_t count;
};

static int32_t named_tokens(const struct finder *finder, const struct agent_call *call) {
    return call ? script_path_tokens(finder->builder, call->named_path) : 0;
}

static int32_t shared_tokens(const struct finder *finder, const struct agent_call *call,
                             const struct agent_call *other) {
    return other ? script_shared_tokens(finder->builder, call->named_path, other->named_path) : 0;
}

static bool may_continue(const struct finder *finder, const struct agent_call *call,
                         const struct agent_call *earlier) {
    return call->model == earlier->model && agent_call_follows(finder->log, call, earlier);
}

/* Newer streams tend to be longer, so starting with them spares most comparisons. */
static struct stream *extended_stream(const struct finder *finder, const struct agent_call *call) {
    struct stream *best = NULL;
    int32_t best_tokens = 1, own_tokens = named_tokens(finder, call);
    for (size_t i = finder->count; i--;) {
        const struct agent_call *tail = finder->streams[i].tail;
        int32_t tokens = named_tokens(finder, tail);
        if (tokens >= best_tokens && tokens <= own_tokens && may_continue(finder, call, tail) &&
            shared_tokens(finder, call, tail) == tokens) {
            best = &finder->streams[i];
            best_tokens = tokens;
        }
    }
    return best;
}

static struct stream *fork_stream(struct finder *finder, uint32_t first) {
    struct stream fork = {.first = first};
    for (size_t i = 0; i < finder->count; i++) {
        const struct agent_call *tail = finder->streams[i].tail;
        int32_t shared = shared_tokens(finder, &finder->log->calls[first], tail);
        if (shared > fork.shared_tokens ||
            (shared && shared == fork.shared_tokens &&
             named_tokens(finder, tail) > named_tokens(finder, fork.source))) {
            fork.source = tail;
            fork.shared_tokens = shared;
        }
    }
    APPEND(finder->streams, finder->count) = fork;
    return &finder->streams[finder->count - 1];
}

/* Until the streams are final, a call holds its stream's index. */
static void classify(struct finder *finder, uint32_t index) {
    struct agent_call *call = &finder->log->calls[index];
    bool is_first_kind = finder->count && (!call->named_path || !finder->streams->tail);
    struct stream *stream = is_first_kind ? finder->streams : extended_stream(finder, call);
    stream = stream ? stream : fork_stream(finder, index);
    stream->tail = call->named_path ? call : stream->tail;
    call->stream = (uint32_t)(stream - finder->streams);
}

static struct stream *sequel_of(const struct finder *finder, const struct agent_call *tail) {
    struct stream *best = NULL;
    for (struct stream *fork = finder->streams; fork < finder->streams + finder->count; fork++) {
        const struct agent_call *first = &finder->log->calls[fork->first];
        if (fork->source != tail || fork->joined_to || first <= tail ||
            !may_continue(finder, first, tail) ||
            (first->start_ns - tail->end_ns > LONGEST_SEAM_NS &&
             2 * fork->shared_tokens < named_tokens(finder, tail)))
            continue;
        best = !best || fork->shared_tokens > best->shared_tokens ? fork : best;
    }
    return best;
}

static void join_sequels(const struct finder *finder, struct stream *stream) {
    for (struct stream *sequel; stream->tail && (sequel = sequel_of(finder, stream->tail));) {
        sequel->joined_to = stream;
        for (struct stream *fork = stream + 1; fork < finder->streams + finder->count; fork++) {
            if (fork->source != stream->tail || fork->joined_to)
                continue;
            fork->shared_tokens =
                shared_tokens(finder, &finder->log->calls[fork->first], sequel->tail);
            fork->source = fork->shared_tokens ? sequel->tail : NULL;
        }
        stream->tail = sequel->tail;
    }
}

/* A first call that shares nothing, such as one for a title, does not found the main stream. */
static bool is_preamble(const struct finder *finder, const uint32_t *calls, size_t count) {
    const struct agent_call *all = finder->log->calls;
    for (size_t i = 1; i < count; i++)
        if (shared_tokens(finder, &all[calls[0]], &all[calls[i]]))
            return false;
    return count > 1 && all[calls[0]].named_path;
}

static bool find_streams_of(struct finder *finder, const uint32_t *calls, size_t count,
                            struct error *err) {
    finder->count = 0;
    finder->log->calls[calls[0]].stream = 0;
    for (size_t i = is_preamble(finder, calls, count); i < count; i++) {
        classify(finder, calls[i]);
        if (finder->count > MOST_STREAMS)
            return fail(err, "one agent has over the limit of %d conversations; split the session",
                        MOST_STREAMS);
    }
    for (size_t i = 0; i < finder->count; i++)
        if (!finder->streams[i].joined_to)
            join_sequels(finder, &finder->streams[i]);
    for (size_t i = 0; i < count; i++) {
        struct agent_call *call = &finder->log->calls[calls[i]];
        const struct stream *stream = &finder->streams[call->stream];
        while (stream->joined_to)
            stream = stream->joined_to;
        call->stream = stream == finder->streams ? calls[0] : stream->first;
    }
    return true;
}

bool agent_log_find_streams(struct agent_log *log, const struct script_builder *builder,
                            struct error *err) {
    struct finder finder = {log, builder, alloc_zeroed(1, sizeof *finder.streams), 0};
    uint32_t *calls = alloc_zeroed(log->call_count, sizeof *calls);
    bool ok = true;
    for (size_t agent = 0; ok && agent < log->agent_count; agent++) {
        size_t count = 0;
        for (uint32_t i = 0; i < log->call_count; i++)
            if (log->calls[i].agent == agent)
                calls[count++] = i;
        log->agents[agent].main_stream = count ? calls[0] : NO_STEP;
        ok = !count || find_streams_of(&finder, calls, count, err);
    }
    free(calls);
    free(finder.streams);
    return ok;
}
