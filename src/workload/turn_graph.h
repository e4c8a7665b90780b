/* AIPerf's conversations. A turn adds to the history, after the live reply to the turn before, and
 * may start other conversations as sub-agents. A file may hold them in any order. */
#pragma once

#include "workload/block_ids.h"
#include "workload/dialogue.h"

struct turn {
    int64_t line;
    int64_t delay_ns, timestamp_ns; /* -1 if absent */
    uint32_t next;                  /* of its conversation, or 0 */
    bool is_whole;                  /* it is the prompt, and no addition to one */
    bool awaits_reply;              /* otherwise it only adds to the history */
    int32_t tokens;                 /* of its blocks; 0 if it has text */
    size_t first_id, id_count, first_said, end_said, first_branch, end_branch;
    struct step step;
    bool names_tools;    /* even an empty list */
    struct stored tools; /* as a request field */
};

/* Zeroed, it is empty. */
struct turn_graph {
    struct dialogue dialogue; /* of all the turns */
    struct turn *turns;
    struct conversation *conversations;
    struct branch *branches;
    uint64_t *ids; /* of all the turns' blocks */
    size_t turn_count, conversation_count, branch_count, id_count;
    struct id_map by_id;   /* 1 + each named conversation's index */
    bool has_whole_blocks; /* a turn's blocks are all of its prompt */
};

/* The index of the conversation with that session_id. With no id, it is a new one. */
uint32_t turn_graph_conversation(struct turn_graph *graph, struct span id);
/* Takes the turn's times, sub-agents and any messages from the record. */
bool turn_graph_take(struct turn_graph *graph, struct script_reader *reader, struct record *record,
                     struct turn *turn, struct error *err);
void turn_graph_add(struct turn_graph *graph, uint32_t conversation, struct turn turn);
struct block_message turn_graph_blocks(const struct turn_graph *graph,
                                       const struct script_reader *reader, const struct turn *turn);
/* Makes a script of each conversation that no other starts, with its sub-agents. */
bool turn_graph_build(struct turn_graph *graph, struct script_reader *reader, struct error *err);
void turn_graph_fini(struct turn_graph *graph);
