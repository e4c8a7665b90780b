/* WEKA's traces of coding agents. A record is a session, and each request a whole prompt. */
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "workload/agent_log.h"
#include "workload/block_ids.h"
#include "workload/script_reader.h"

enum { WEKA_BLOCK_TOKENS = 64, MOST_AGENTS = 5000, NO_ENTRY = UINT32_MAX };

/* A request, or a sub-agent, as the file has it. */
struct entry {
    uint32_t parent; /* the sub-agent's entry that holds it */
    uint32_t agent;  /* a sub-agent's index in the log */
    bool is_agent, has_ids, has_bad_ids;
    double t_s, api_time_s, duration_ms, input_tokens, output_tokens;
    uint64_t model;
    size_t kept_ids, first_new_id, id_count; /* the first are those of the list before */
};

struct weka {
    struct entry *entries;
    uint64_t *new_ids;
    size_t entry_count, new_id_count;
    bool has_requests;
    double block_tokens;
    struct span scope;
    struct block_ids ids;
    size_t whole_blocks; /* of the latest prompt with ids */
    uint32_t named_path;
    struct agent_log log;
};

static void scan_ids(struct weka *weka, struct entry *entry, struct json_scan *scan) {
    const struct block_ids *ids = &weka->ids;
    bool is_list = block_ids_scan(&weka->ids, scan);
    entry->has_bad_ids = entry->has_ids || !is_list;
    entry->has_ids = true;
    entry->kept_ids = ids->kept;
    entry->id_count = ids->count;
    entry->first_new_id = weka->new_id_count;
    if (ids->count == ids->kept)
        return;
    weka->new_id_count += ids->count - ids->kept;
    weka->new_ids = make_room(weka->new_ids, weka->new_id_count, sizeof *weka->new_ids);
    memcpy(weka->new_ids + entry->first_new_id, ids->items + ids->kept,
           (ids->count - ids->kept) * sizeof *ids->items);
}

/* Labels, and sums of what is replayed anyway, change no request, so they go unmentioned. */
static void ignore(struct script_reader *reader, struct span key) {
    if (!span_is_among(key, "input_types output_types stop think_time ttft id models tool_tokens "
                            "system_tokens totals "
                            "agent_id subagent_type status total_tokens tool_use_count"))
        script_ignore(reader, key);
}

static void scan_entries(struct script_reader *reader, struct json_scan *scan, uint32_t parent);

static void scan_entry(struct script_reader *reader, struct json_scan *scan, uint32_t parent) {
    struct weka *weka = reader->state;
    struct entry entry = {.parent = parent,
                          .t_s = NAN,
                          .api_time_s = NAN,
                          .duration_ms = NAN,
                          .input_tokens = NAN,
                          .output_tokens = NAN};
    uint32_t index = (uint32_t)weka->entry_count;
    APPEND(weka->entries, weka->entry_count) = entry;
    struct span key;
    for (bool entered = json_scan_enter(scan, '{'); entered && json_scan_member(scan, &key);) {
        if (span_is(key, "t")) {
            entry.t_s = script_scan_number(scan);
        } else if (span_is(key, "in")) {
            entry.input_tokens = script_scan_number(scan);
        } else if (span_is(key, "out")) {
            entry.output_tokens = script_scan_number(scan);
        } else if (span_is(key, "api_time")) {
            entry.api_time_s = script_scan_number(scan);
        } else if (span_is(key, "duration_ms")) {
            entry.duration_ms = script_scan_number(scan);
        } else if (span_is(key, "hash_ids")) {
            scan_ids(weka, &entry, scan);
        } else if (span_is(key, "type")) {
            entry.is_agent |= span_is(json_scan_raw(scan), "\"subagent\"");
        } else if (span_is(key, "requests")) {
            entry.is_agent = true;
            scan_entries(reader, scan, index);
        } else {
            /* A model tells streams apart, but is not sent. */
            bool is_model = span_is(key, "model");
            ignore(reader, key);
            struct span value = json_scan_raw(scan);
            entry.model = is_model ? random_hash(0, value) : entry.model;
        }
    }
    weka->entries[index] = entry;
}

static void scan_entries(struct script_reader *reader, struct json_scan *scan, uint32_t parent) {
    for (bool entered = json_scan_enter(scan, '['); entered && json_scan_element(scan);)
        scan_entry(reader, scan, parent);
}

static void scan_session(struct script_reader *reader, struct json_scan *scan) {
    struct weka *weka = reader->state;
    weka->entry_count = weka->new_id_count = weka->ids.count = weka->ids.text.len = 0;
    weka->has_requests = false;
    weka->block_tokens = WEKA_BLOCK_TOKENS;
    weka->scope = span_of("null");
    struct span key;
    for (bool entered = json_scan_enter(scan, '{'); entered && json_scan_member(scan, &key);) {
        if (span_is(key, "requests")) {
            weka->has_requests = json_scan_peek(scan) == '[';
            scan_entries(reader, scan, NO_ENTRY);
        } else if (span_is(key, "block_size")) {
            weka->block_tokens = script_scan_number(scan);
        } else if (span_is(key, "hash_id_scope")) {
            weka->scope = json_scan_raw(scan);
        } else {
            ignore(reader, key);
            json_scan_skip(scan);
        }
    }
}

static bool take_duration(const char *field, double value, int64_t unit_ns, int64_t *duration_ns,
                          struct error *err) {
    *duration_ns = 0;
    return isnan(value) || (script_take_time(field, value, unit_ns, duration_ns, err) &&
                            script_check_pause(*duration_ns, err));
}

/* Builds on the prompt before, so that the blocks that it had too are not looked up again. */
static bool add_prompt(struct script_reader *reader, const struct entry *entry,
                       struct block_message prompt, struct agent_call *call, struct error *err) {
    struct weka *weka = reader->state;
    if (!script_take_length("in", entry->input_tokens, &prompt.tokens, err))
        return false;
    prompt.ids = weka->ids.items;
    prompt.id_count = entry->id_count;
    if (!block_message_check(&prompt, false, err))
        return false;
    if (entry->id_count > entry->kept_ids)
        memcpy(weka->ids.items + entry->kept_ids, weka->new_ids + entry->first_new_id,
               (entry->id_count - entry->kept_ids) * sizeof *weka->new_ids);
    if (entry->has_ids) {
        size_t whole = (size_t)(prompt.tokens / prompt.block_tokens), kept = entry->kept_ids;
        kept = (size_t)min_i64((int64_t)kept, min_i64((int64_t)whole, (int64_t)weka->whole_blocks));
        uint32_t path = script_cut_path(&reader->builder, weka->named_path,
                                        (int32_t)kept * prompt.block_tokens);
        call->named_path = block_message_add_named(&prompt, kept, &reader->builder, path);
        weka->named_path = call->named_path;
        weka->whole_blocks = whole;
    }
    call->path = block_message_add_filler(&prompt, &reader->builder, call->named_path);
    return true;
}

/* Some captures time a sub-agent's requests from its own start, and others from the session's. */
static bool has_relative_times(const struct weka *weka, const struct entry *entry,
                               bool follows_agentx) {
    const struct entry *agent = &weka->entries[entry->parent];
    double start_s = ns_to_s(weka->log.agents[agent->agent].start_ns) - 1e-6;
    /* AIPerf decides for each request, and so misplaces the late ones of an early sub-agent. */
    return entry->t_s < start_s || (!follows_agentx && agent[1].t_s < start_s);
}

static bool add_entry(struct script_reader *reader, uint32_t place, struct block_message prompt,
                      struct error *err) {
    struct weka *weka = reader->state;
    struct agent_log *log = &weka->log;
    struct entry *entry = &weka->entries[place];
    uint32_t agent = entry->parent == NO_ENTRY ? 0 : weka->entries[entry->parent].agent;
    int64_t start_ns, duration_ns;
    if (entry->has_bad_ids || (entry->is_agent && entry->has_ids))
        return fail(err, "\"hash_ids\" must be one list, in a request");
    if (!script_take_time("t", entry->t_s, NS_PER_S, &start_ns, err))
        return false;
    if (agent && has_relative_times(weka, entry, reader->settings->follows_agentx)) {
        if (!script_check_pause(start_ns, err))
            return false;
        start_ns += log->agents[agent].start_ns;
    }
    if (entry->is_agent) {
        entry->agent = (uint32_t)log->agent_count;
        if (!take_duration("duration_ms", entry->duration_ms, NS_PER_MS, &duration_ns, err))
            return false;
        APPEND(log->agents, log->agent_count) =
            (struct agent){agent, place, start_ns, .end_ns = start_ns + duration_ns};
        return log->agent_count <= MOST_AGENTS ||
               fail(err, "the session is over the limit of %d sub-agents; split it", MOST_AGENTS);
    }
    struct agent_call call = {start_ns, .model = entry->model, .agent = agent, .place = place};
    if (!take_duration("api_time", entry->api_time_s, NS_PER_S, &duration_ns, err) ||
        !script_take_length("out", entry->output_tokens, &call.output_tokens, err) ||
        !add_prompt(reader, entry, prompt, &call, err))
        return false;
    call.end_ns = start_ns + duration_ns;
    if (agent && isnan(weka->entries[entry->parent].duration_ms))
        log->agents[agent].end_ns = max_i64(log->agents[agent].end_ns, call.end_ns);
    if (agent && reader->settings->follows_agentx && !log->call_count) {
        script_ignore(reader, span_of("sub-agents before a session's first request"));
        return true;
    }
    APPEND(log->calls, log->call_count) = call;
    return script_check_step_count(log->call_count, err) &&
           script_check_pause(llabs(start_ns - log->calls->start_ns), err);
}

/* Starts that were cut to whole seconds make a call seem to begin before the last had ended. */
static int64_t slack_of(const struct script_reader *reader) {
    const struct weka *weka = reader->state;
    for (size_t i = 0; i < weka->entry_count; i++)
        if (weka->entries[i].t_s != floor(weka->entries[i].t_s))
            return NS_PER_US;
    return reader->settings->follows_agentx ? NS_PER_US : NS_PER_S - NS_PER_US;
}

static bool keep_session(struct script_reader *reader, struct error *err) {
    struct weka *weka = reader->state;
    struct block_message prompt = {.block_tokens = reader->settings->block_tokens};
    bool is_global = span_is(weka->scope, "\"global\"");
    if (!weka->has_requests)
        return fail(err, "a WEKA session needs a list of \"requests\"; keep one format to a file");
    if (!is_global && !span_is(weka->scope, "\"local\"") && !span_is(weka->scope, "null"))
        return fail(err, "\"hash_id_scope\" must be \"local\" or \"global\"");
    if (!prompt.block_tokens &&
        !script_take_length("block_size", weka->block_tokens, &prompt.block_tokens, err))
        return false;
    if (weka->block_tokens == 0)
        return fail(err, "\"block_size\" must be 1 or more");
    script_begin(&reader->builder);
    prompt.base = is_global ? 0 : script_local_base(&reader->builder);
    weka->whole_blocks = weka->log.call_count = weka->log.agent_count = 0;
    weka->log.slack_ns = slack_of(reader);
    APPEND(weka->log.agents, weka->log.agent_count) = (struct agent){0};
    for (uint32_t i = 0; i < weka->entry_count; i++)
        if (!add_entry(reader, i, prompt, err))
            return fail_within(err, "request %u", i + 1);
    bool ok =
        agent_log_add_steps(&weka->log, &reader->builder, reader->settings->follows_agentx, err);
    script_end(&reader->builder);
    return ok;
}

static void weka_fini(void *state) {
    struct weka *weka = state;
    free(weka->entries);
    free(weka->new_ids);
    free(weka->log.calls);
    free(weka->log.agents);
    block_ids_fini(&weka->ids);
}

const struct script_format weka_format = {.kind = "weka",
                                          .state_bytes = sizeof(struct weka),
                                          .scan = scan_session,
                                          .keep = keep_session,
                                          .fini = weka_fini};
