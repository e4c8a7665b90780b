/* The recorded calls of an agent and its sub-agents, and what each of them waited for. */
#pragma once

#include "workload/script_builder.h"

struct agent_call {
    int64_t start_ns, end_ns;
    uint64_t model;      /* a hash of its name */
    uint32_t agent;      /* an index into the agents */
    uint32_t place;      /* in the file, among calls and agents */
    uint32_t named_path; /* the part of its prompt that has ids */
    uint32_t path;
    int32_t output_tokens;
    uint32_t stream; /* set by agent_log_find_streams: the first call of its conversation */
};

struct agent {
    uint32_t parent, place;
    int64_t start_ns, end_ns;
    uint32_t main_stream; /* set by agent_log_find_streams; NO_STEP if it has no calls */
};

/* The first agent is the session itself, and a parent comes before its sub-agents. */
struct agent_log {
    struct agent_call *calls;
    struct agent *agents;
    size_t call_count, agent_count;
    int64_t slack_ns; /* by which a call may seem to overlap one that it followed */
};

static inline bool agent_call_follows(const struct agent_log *log, const struct agent_call *call,
                                      const struct agent_call *earlier) {
    return earlier->end_ns <= call->start_ns + log->slack_ns;
}

/* Tells apart the conversations that an agent's calls interleave, as AIPerf does. The calls must be
 * in order of time. */
bool agent_log_find_streams(struct agent_log *log, const struct script_builder *builder,
                            struct error *err);
/* Sorts the calls, and adds a step for each to the script at hand. */
bool agent_log_add_steps(struct agent_log *log, struct script_builder *builder, bool follows_agentx,
                         struct error *err);
