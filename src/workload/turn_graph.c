#include "workload/turn_graph.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "workload/trace.h"
#include "workload/trace_unit.h"

/* A conversation that several turns start is copied for each. */
enum { MOST_AGENT_DEPTH = 64, MOST_COPIED_STEPS = 1000000 };

struct conversation {
    uint32_t first_turn, last_turn, turn_count;
    bool is_child, is_open, is_built;
};

enum branch_kind {
    BRANCH_FORK,  /* it inherits the history, and nothing waits for it */
    BRANCH_SPAWN, /* it starts empty, and its parent waits for it */
    BRANCH_EARLY, /* it starts empty, before its parent's turn, and nothing waits for it */
};

struct branch {
    enum branch_kind kind;
    uint64_t key;
    double join_at;     /* the parent's turn that waits for a spawn, from 0; NaN for the next */
    uint32_t child;     /* an index into the conversations */
    uint32_t last_step; /* the child's, while its parent is being built */
};

uint32_t turn_graph_conversation(struct turn_graph *graph, struct span id) {
    bool has_id = json_unquoted(id).len;
    uint32_t known = has_id ? id_map_get(&graph->by_id, script_key_of(id)) : 0;
    if (known)
        return known - 1;
    APPEND(graph->conversations, graph->conversation_count) = (struct conversation){0};
    if (has_id)
        id_map_set(&graph->by_id, script_key_of(id), (uint32_t)graph->conversation_count);
    return (uint32_t)graph->conversation_count - 1;
}

/* `json` is a session_id, an object that names one or several, or a list of either. */
static void add_branches(struct turn_graph *graph, struct span json, struct branch branch) {
    struct json_scan scan = json_scan_of(json);
    struct span children = json_member_among(json, "child children");
    if (span_starts(json, "[")) {
        for (json_scan_enter(&scan, '['); json_scan_element(&scan);)
            add_branches(graph, json_scan_raw(&scan), branch);
    } else if (children.len) {
        branch.join_at = script_number_of(json_member_among(json, "join_at"));
        add_branches(graph, children, branch);
    } else if (json.len) {
        branch.key = script_key_of(json);
        APPEND(graph->branches, graph->branch_count) = branch;
    }
}

static void take_branches(struct turn_graph *graph, struct record *record, struct turn *turn) {
    static const char *const keys[] = {
        [BRANCH_FORK] = "forks", [BRANCH_SPAWN] = "spawns", [BRANCH_EARLY] = "pre_session_spawns"};
    turn->first_branch = graph->branch_count;
    for (size_t kind = 0; kind < COUNT_OF(keys); kind++)
        add_branches(graph, record_take(record, keys[kind]),
                     (struct branch){(enum branch_kind)kind, .join_at = NAN});
    turn->end_branch = graph->branch_count;
}

static bool take_ms(struct record *record, const char *field, int64_t *time_ns, struct error *err) {
    struct span value = record_take(record, field);
    *time_ns = -1;
    return !value.len || script_take_time(field, script_number_of(value), NS_PER_MS, time_ns, err);
}

static bool keep_tools(struct script_builder *builder, const struct record *record,
                       struct turn *turn, struct error *err) {
    struct buf object = {0}, field = {0};
    for (size_t i = 0; i < record->member_count; i++)
        turn->names_tools |=
            span_is(record->members[i].key, "tools") && span_starts(record->members[i].value, "[");
    if (turn->step.tools_bytes) {
        turn->names_tools = true;
        buf_printf(&object, "{%.*s}", (int)record->fields.len - 1, record->fields.at + 1);
        buf_add_text(&field, ",\"tools\":");
        buf_add(&field, json_member_among(buf_span(&object), "tools"));
    }
    bool ok = script_keep_json(builder, buf_span(&field), &turn->tools, err);
    buf_fini(&object);
    buf_fini(&field);
    return ok;
}

bool turn_graph_take(struct turn_graph *graph, struct script_reader *reader, struct record *record,
                     struct turn *turn, struct error *err) {
    struct dialogue *dialogue = &graph->dialogue;
    struct span role =
        record->has_messages ? span_of("") : json_unquoted(record_take(record, "role"));
    turn->line = reader->line;
    turn->first_said = dialogue->count;
    take_branches(graph, record, turn);
    if (!take_ms(record, "delay", &turn->delay_ns, err) ||
        !take_ms(record, "timestamp", &turn->timestamp_ns, err) ||
        !dialogue_add_record(dialogue, reader, record, &turn->step, err) ||
        !keep_tools(&reader->builder, record, turn, err))
        return false;
    turn->end_said = dialogue->count;
    if (role.len && turn->end_said > turn->first_said) {
        dialogue->items[turn->end_said - 1].speaker = record_speaker_named(role);
        if (record_speaker_named(role) == SPEAKER_OTHER)
            return fail(
                err,
                "\"role\" must be system, user or assistant; give other messages in \"messages\"");
    }
    size_t end = turn->end_said;
    while (end > turn->first_said && dialogue->items[end - 1].speaker == SPEAKER_SYSTEM)
        end--;
    turn->awaits_reply =
        turn->tokens || (end > turn->first_said && dialogue_awaits_reply(dialogue, end));
    if (turn->end_branch == turn->first_branch)
        return true;
    if (reader->settings->most_turns)
        return columns_refuse_session(err);
    return turn->awaits_reply ||
           fail(err,
                "a turn that starts sub-agents must end with a message for the model to answer");
}

void turn_graph_add(struct turn_graph *graph, uint32_t conversation, struct turn turn) {
    struct conversation *owner = &graph->conversations[conversation];
    uint32_t index = (uint32_t)graph->turn_count;
    if (owner->turn_count++)
        graph->turns[owner->last_turn].next = index;
    else
        owner->first_turn = index;
    owner->last_turn = index;
    APPEND(graph->turns, graph->turn_count) = turn;
}

struct block_message turn_graph_blocks(const struct turn_graph *graph,
                                       const struct script_reader *reader,
                                       const struct turn *turn) {
    int32_t block_tokens = reader->settings->block_tokens;
    return (struct block_message){
        turn->id_count ? graph->ids + turn->first_id : NULL, turn->id_count, .tokens = turn->tokens,
        .block_tokens = block_tokens ? block_tokens : MOONCAKE_BLOCK_TOKENS};
}

struct walk {
    struct turn_graph *graph;
    struct script_reader *reader;
    struct error *err;
    size_t most_steps;
    int depth;
};

/* How far a conversation has come. */
struct position {
    uint32_t path;
    uint32_t step;  /* that the next one follows, or NO_STEP */
    bool has_reply; /* that step's, which is still to join the path */
    int64_t pause_ns;
    bool pause_includes_reply;
    const struct turn *equipped; /* the latest of the path's turns that named tools */
};

struct join {
    double turn;
    uint32_t step;
};

static bool add_conversation(struct walk *walk, uint32_t index, struct position *position);

static bool add_children(struct walk *walk, const struct turn *turn, bool are_early,
                         struct position parent) {
    for (size_t i = turn->first_branch; i < turn->end_branch; i++) {
        struct branch *branch = &walk->graph->branches[i];
        struct position position =
            branch->kind == BRANCH_FORK ? parent : (struct position){.step = parent.step};
        if ((branch->kind == BRANCH_EARLY) != are_early)
            continue;
        walk->reader->line = turn->line;
        if (!add_conversation(walk, branch->child, &position))
            return false;
        branch->last_step = position.step;
        walk->reader->line = turn->line;
        if (position.step == parent.step)
            return fail(walk->err,
                        "it starts a sub-agent that has no request; give that one a turn");
    }
    return true;
}

static void add_prompt(const struct walk *walk, const struct turn *turn,
                       struct position *position) {
    struct script_builder *builder = &walk->reader->builder;
    struct block_message blocks = turn_graph_blocks(walk->graph, walk->reader, turn);
    const struct said *items = walk->graph->dialogue.items;
    size_t next = turn->first_said;
    if (turn->is_whole || (turn->tokens && walk->graph->has_whole_blocks)) {
        position->path = 0;
        position->equipped = NULL;
    } else if (position->has_reply) {
        /* A turn that opens with the model's message has the recorded reply to the one before. */
        bool is_recorded = next < turn->end_said && items[next].speaker == SPEAKER_MODEL;
        struct said reply = is_recorded ? items[next++] : (struct said){0};
        struct step *asked = &builder->scripts->steps[builder->script.first_step + position->step];
        asked->reply_bytes = is_recorded ? said_bytes(reply, builder->scripts) : asked->reply_bytes;
        position->path = script_add_reply(builder, position->path, position->step, reply.message);
    }
    position->has_reply = false;
    position->equipped = turn->names_tools ? turn : position->equipped;
    for (; next < turn->end_said; next++)
        position->path = said_add(items[next], builder, position->path);
    position->path = block_message_add(&blocks, builder, position->path);
}

/* Tools belong to the conversation. Templates put them first, so a turn without them would have
 * another prefix than its history. */
static bool inherit_tools(const struct walk *walk, const struct turn *from, struct step *step) {
    if (!from || !from->tools.len || step->tools_bytes)
        return true;
    struct script_builder *builder = &walk->reader->builder;
    struct buf fields = {0};
    buf_add(&fields, scripts_text(builder->scripts, step->fields));
    buf_add(&fields, scripts_text(builder->scripts, from->tools));
    step->tools_bytes = from->step.tools_bytes;
    step->traits |= HAS_TOOLS;
    bool ok = script_keep_json(builder, buf_span(&fields), &step->fields, walk->err);
    buf_fini(&fields);
    return ok;
}

static bool add_step(struct walk *walk, const struct turn *turn, struct position *position) {
    struct script_builder *builder = &walk->reader->builder;
    struct step step = turn->step;
    step.passage = position->path;
    script_add_wait(builder, position->step, position->pause_ns)->includes_reply =
        position->pause_includes_reply;
    *position = (struct position){step.passage, builder->script.step_count, .has_reply = true,
                                  .equipped = position->equipped};
    return inherit_tools(walk, position->equipped, &step) &&
           script_add_step(builder, step, walk->err) &&
           (builder->scripts->step_count <= walk->most_steps ||
            fail(walk->err,
                 "copies of sub-agents are over the limit of %d requests; split the file",
                 MOST_COPIED_STEPS));
}

static bool add_pause(const struct turn *turn, const struct turn *before, struct position *position,
                      struct error *err) {
    bool is_gap =
        turn->delay_ns < 0 && before && before->timestamp_ns >= 0 && turn->timestamp_ns >= 0;
    if (is_gap && turn->timestamp_ns < before->timestamp_ns)
        return fail(err, "a timestamp is earlier than the one before it in its session; sort the "
                         "session's turns by time, or give each a delay");
    position->pause_ns +=
        is_gap ? turn->timestamp_ns - before->timestamp_ns : max_i64(turn->delay_ns, 0);
    position->pause_includes_reply |= is_gap;
    return script_check_pause(position->pause_ns, err);
}

/* The spawns that a conversation has yet to wait for. */
struct joins {
    struct join *items;
    size_t count;
};

static bool note_joins(struct walk *walk, const struct turn *turn, uint32_t place,
                       uint32_t turn_count, struct joins *joins) {
    for (size_t i = turn->first_branch; i < turn->end_branch; i++) {
        const struct branch *branch = &walk->graph->branches[i];
        double at = isnan(branch->join_at) ? place + 1.0 : branch->join_at;
        if (!isnan(branch->join_at) && !(at > place && at < turn_count))
            return fail(walk->err, "\"join_at\" must be one of the later turns, counted from 0");
        if (branch->kind == BRANCH_SPAWN)
            APPEND(joins->items, joins->count) = (struct join){at, branch->last_step};
    }
    return true;
}

static void wait_for_joins(struct script_builder *builder, uint32_t place, struct joins *joins) {
    size_t kept = 0;
    for (size_t i = 0; i < joins->count; i++)
        if (joins->items[i].turn <= place)
            script_add_wait(builder, joins->items[i].step, 0);
        else
            joins->items[kept++] = joins->items[i];
    joins->count = kept;
}

static bool add_turns(struct walk *walk, const struct conversation *conversation,
                      struct position *position, struct joins *joins) {
    const struct turn *before = NULL;
    for (uint32_t place = 0; place < conversation->turn_count; place++) {
        const struct turn *turn =
            &walk->graph->turns[before ? before->next : conversation->first_turn];
        walk->reader->line = turn->line;
        if (!add_pause(turn, before, position, walk->err) ||
            !add_children(walk, turn, true, *position))
            return false;
        before = turn;
        add_prompt(walk, turn, position);
        if (!turn->awaits_reply)
            continue;
        wait_for_joins(&walk->reader->builder, place, joins);
        if (!add_step(walk, turn, position) || !add_children(walk, turn, false, *position) ||
            !note_joins(walk, turn, place, conversation->turn_count, joins))
            return false;
    }
    return true;
}

static bool add_conversation(struct walk *walk, uint32_t index, struct position *position) {
    struct conversation *conversation = &walk->graph->conversations[index];
    if (conversation->is_open)
        return fail(walk->err, "it starts a conversation that leads back to it, in a cycle; remove "
                               "one of their forks or spawns");
    if (walk->depth > MOST_AGENT_DEPTH)
        return fail(walk->err, "sub-agents nest over the limit of %d levels", MOST_AGENT_DEPTH);
    struct joins joins = {0};
    conversation->is_open = conversation->is_built = true;
    walk->depth++;
    bool ok = add_turns(walk, conversation, position, &joins);
    walk->depth--;
    conversation->is_open = false;
    free(joins.items);
    return ok;
}

static bool find_children(struct turn_graph *graph, struct script_reader *reader,
                          struct error *err) {
    for (const struct turn *turn = graph->turns; turn < graph->turns + graph->turn_count; turn++) {
        reader->line = turn->line;
        for (size_t i = turn->first_branch; i < turn->end_branch; i++) {
            uint32_t known = id_map_get(&graph->by_id, graph->branches[i].key);
            if (!known)
                return script_check_text_room(reader, err) &&
                       fail(err, "a sub-agent is missing: its forks or spawns name a session_id "
                                 "that no record has; add that record, or mend the name");
            graph->branches[i].child = known - 1;
            graph->conversations[known - 1].is_child = true;
        }
    }
    return true;
}

static bool add_script(struct walk *walk, uint32_t index) {
    script_begin(&walk->reader->builder);
    bool ok = add_conversation(walk, index, &(struct position){.step = NO_STEP});
    script_end(&walk->reader->builder);
    return ok;
}

/* Timestamps are read as ms, but logs often have Unix time in seconds. */
static void rescale_unix_seconds(struct turn_graph *graph) {
    const int64_t scale = NS_PER_S / NS_PER_MS;
    for (size_t i = 0; i < graph->turn_count; i++) {
        int64_t time_ns = graph->turns[i].timestamp_ns;
        const char *unit = trace_unit_of_unix((double)time_ns / NS_PER_MS);
        if (time_ns >= 0 && !(unit && !strcmp(unit, "s")))
            return;
    }
    for (size_t i = 0; i < graph->turn_count; i++)
        graph->turns[i].timestamp_ns *= graph->turns[i].timestamp_ns < 0 ? 1 : scale;
}

bool turn_graph_build(struct turn_graph *graph, struct script_reader *reader, struct error *err) {
    rescale_unix_seconds(graph);
    struct walk walk = {graph, reader, err,
                        .most_steps = reader->builder.scripts->step_count + graph->turn_count +
                                      MOST_COPIED_STEPS};
    bool ok = find_children(graph, reader, err);
    for (uint32_t i = 0; ok && i < graph->conversation_count; i++)
        ok = graph->conversations[i].is_child || add_script(&walk, i);
    /* Whatever no root has reached is in a cycle, or below one. Building it finds the line. */
    for (uint32_t i = 0; ok && i < graph->conversation_count; i++)
        ok = graph->conversations[i].is_built || add_script(&walk, i);
    return ok;
}

void turn_graph_fini(struct turn_graph *graph) {
    free(graph->dialogue.items);
    free(graph->turns);
    free(graph->conversations);
    free(graph->branches);
    free(graph->ids);
    id_map_fini(&graph->by_id);
}
