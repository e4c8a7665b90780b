/* A call waits for the call before it in its stream, or for the call that spawned the stream; for
 * the streams that it joins; and for its agent's other streams, as far as they had got. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "workload/agent_log.h"

/* The calls are sorted, so an index is a step's too. Each is NO_STEP if there is none. */
struct stream {
    uint32_t agent;
    uint32_t spawner, joiner; /* calls of the stream that it branched from */
    uint32_t latest;          /* of its calls that have been added */
    uint32_t ended;           /* the latest that had ended when the call at hand began */
    bool is_subagents;
    int64_t spawn_ns, end_ns;
};

struct planner {
    const struct agent_log *log;
    struct script_builder *builder;
    struct stream *streams; /* at the index of each one's first call */
    uint32_t *firsts, *previous;
    size_t stream_count;
    bool follows_agentx;
};

static int by_start(const void *left, const void *right) {
    const struct agent_call *a = left, *b = right;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    return a->place < b->place ? -1 : 1;
}

/* A sub-agent's streams branch from its parent's main one, and the session's others from its own.
 * The first call at or after the branch's end joins it. With none, it runs in the background. */
static void place_branch(struct planner *planner, uint32_t first) {
    const struct agent_log *log = planner->log;
    struct stream *stream = &planner->streams[first];
    const struct agent *agent = &log->agents[stream->agent];
    uint32_t trunk = log->agents[agent->parent].main_stream, place = log->calls[first].place;
    if (stream->agent) {
        place = agent->place;
        stream->spawn_ns = agent->start_ns;
        stream->end_ns = agent->end_ns;
    }
    for (uint32_t i = 0; first != trunk && i < log->call_count && stream->joiner == NO_STEP; i++) {
        const struct agent_call *call = &log->calls[i];
        if (call->stream != trunk)
            continue;
        if (i < first && (call->place < place || (i == trunk && !stream->agent)))
            stream->spawner = i;
        else if (call->place > place && call->start_ns + log->slack_ns >= stream->end_ns &&
                 i > first)
            stream->joiner = i;
    }
}

static void find_branches(struct planner *planner) {
    for (uint32_t i = 0; i < planner->log->call_count; i++) {
        const struct agent_call *call = &planner->log->calls[i];
        struct stream *stream = &planner->streams[call->stream];
        if (call->stream == i) {
            *stream = (struct stream){call->agent,
                                      NO_STEP,
                                      NO_STEP,
                                      NO_STEP,
                                      NO_STEP,
                                      .is_subagents = call->agent,
                                      .spawn_ns = call->start_ns};
            planner->firsts[planner->stream_count++] = i;
        }
        stream->end_ns = max_i64(stream->end_ns, call->end_ns);
    }
    for (size_t i = 0; i < planner->stream_count; i++)
        place_branch(planner, planner->firsts[i]);
}

/* Due `offset_ns` after another call is, which is how a call overlaps it. */
static void start_beside(const struct planner *planner, uint32_t other, int64_t offset_ns) {
    const struct scripts *scripts = planner->builder->scripts;
    const struct step *step = script_step(scripts, &planner->builder->script, other);
    for (uint32_t i = 0; i < step->wait_count; i++) {
        struct wait wait = scripts->waits[step->first_wait + i];
        script_add_wait(planner->builder, wait.step, wait.pause_ns + offset_ns);
    }
}

/* AgentX starts together the branches that have the same spawner and joiner. */
static int64_t group_spawn_ns(const struct planner *planner, const struct stream *stream) {
    int64_t spawn_ns = stream->spawn_ns;
    for (size_t i = 0; i < planner->stream_count; i++) {
        const struct stream *other = &planner->streams[planner->firsts[i]];
        if (other->spawner == stream->spawner && other->joiner == stream->joiner &&
            other->is_subagents == stream->is_subagents)
            spawn_ns = min_i64(spawn_ns, other->spawn_ns);
    }
    return spawn_ns;
}

/* Whether a branch that the call joins was still running at `time_ns`. */
static bool is_held_at(const struct planner *planner, const struct agent_call *call,
                       int64_t time_ns) {
    for (size_t i = 0; i < planner->stream_count; i++) {
        const struct stream *branch = &planner->streams[planner->firsts[i]];
        if (branch->joiner == call - planner->log->calls && branch->end_ns > time_ns)
            return true;
    }
    return false;
}

static void wait_for_own_stream(const struct planner *planner, const struct agent_call *call) {
    const struct stream *stream = &planner->streams[call->stream];
    bool is_spawned = stream->latest == NO_STEP;
    uint32_t index = is_spawned ? stream->spawner : stream->latest;
    if (index == NO_STEP) {
        script_add_wait(planner->builder, NO_STEP, call->start_ns - planner->log->calls->start_ns);
        return;
    }
    const struct agent_call *before = &planner->log->calls[index];
    int64_t from_ns = before->end_ns;
    bool overlaps = !agent_call_follows(planner->log, call, before);
    if (planner->follows_agentx) {
        if (is_spawned)
            from_ns = group_spawn_ns(planner, stream);
        else if (is_held_at(planner, call, before->end_ns))
            from_ns = call->start_ns; /* AgentX releases a parent without a pause */
        overlaps = is_spawned && from_ns < before->end_ns;
    }
    if (overlaps)
        start_beside(planner, index, call->start_ns - before->start_ns);
    else
        script_add_wait(planner->builder, index, call->start_ns - from_ns);
}

static bool is_over_by(const struct agent_call *call, int64_t time_ns) {
    return call->start_ns < time_ns && call->end_ns <= time_ns;
}

static void wait_for_other_streams(const struct planner *planner, uint32_t index) {
    const struct agent_call *calls = planner->log->calls, *call = &calls[index];
    int64_t latest_start_ns = INT64_MIN;
    size_t count = 0;
    for (; count < planner->stream_count && planner->firsts[count] < index; count++) {
        struct stream *stream = &planner->streams[planner->firsts[count]];
        if (stream->joiner == index)
            script_add_wait(planner->builder, stream->latest, 0);
        bool is_peer = stream->agent == call->agent && planner->firsts[count] != call->stream;
        stream->ended = is_peer ? stream->latest : NO_STEP;
        while (stream->ended != NO_STEP && !is_over_by(&calls[stream->ended], call->start_ns))
            stream->ended = planner->previous[stream->ended];
        if (stream->ended != NO_STEP)
            latest_start_ns = max_i64(latest_start_ns, calls[stream->ended].start_ns);
    }
    /* One that was over before another began is waited for through that one. */
    for (size_t i = 0; i < count; i++) {
        uint32_t ended = planner->streams[planner->firsts[i]].ended;
        if (ended != NO_STEP && !is_over_by(&calls[ended], latest_start_ns))
            script_add_wait(planner->builder, ended, 0);
    }
}

/* Time spent waiting for a sub-agent is not a pause as well. */
static void pause_after_last_wait(const struct planner *planner, const struct agent_call *call) {
    const struct scripts *scripts = planner->builder->scripts;
    const struct agent_call *calls = planner->log->calls;
    int64_t ready_ns = calls->start_ns;
    for (size_t i = planner->builder->first_wait; i < scripts->wait_count; i++)
        if (scripts->waits[i].step != NO_STEP)
            ready_ns = max_i64(ready_ns, calls[scripts->waits[i].step].end_ns);
    for (size_t i = planner->builder->first_wait; i < scripts->wait_count; i++) {
        struct wait *wait = &scripts->waits[i];
        wait->pause_ns = max_i64(call->start_ns - ready_ns, 0);
        wait->includes_reply =
            wait->step != NO_STEP && calls[wait->step].end_ns == calls[wait->step].start_ns;
    }
}

bool agent_log_add_steps(struct agent_log *log, struct script_builder *builder, bool follows_agentx,
                         struct error *err) {
    size_t count = log->call_count;
    if (!count)
        return true;
    qsort(log->calls, count, sizeof *log->calls, by_start);
    if (!agent_log_find_streams(log, builder, err))
        return false;
    struct planner planner = {.log = log,
                              .builder = builder,
                              .streams = alloc_zeroed(count, sizeof *planner.streams),
                              .firsts = alloc_zeroed(count, sizeof *planner.firsts),
                              .previous = alloc_zeroed(count, sizeof *planner.previous),
                              .follows_agentx = follows_agentx};
    find_branches(&planner);
    bool ok = true;
    for (uint32_t i = 0; ok && i < count; i++) {
        const struct agent_call *call = &log->calls[i];
        wait_for_own_stream(&planner, call);
        wait_for_other_streams(&planner, i);
        if (!follows_agentx)
            pause_after_last_wait(&planner, call);
        planner.previous[i] = planner.streams[call->stream].latest;
        planner.streams[call->stream].latest = i;
        ok = script_add_step(builder,
                             (struct step){.passage = call->path,
                                           .output_tokens = call->output_tokens,
                                           .latency_ns = call->end_ns - call->start_ns},
                             err);
    }
    free(planner.streams);
    free(planner.firsts);
    free(planner.previous);
    return ok;
}
