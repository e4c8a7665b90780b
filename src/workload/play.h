/* One replay of a script: its text, the server's replies so far, and what its prompts share with
 * those sent before. The calls that change anything need the scheduler's lock. */
#pragma once

#include "recording/request_record.h"
#include "workload/repertoire.h"
#include "workload/transcript.h"

/* What is known of a passage once it has been sent. Zeroed, it has not been. */
struct mark {
    int64_t id;           /* of the first request that had it */
    int32_t tokens;       /* of a prompt up to its end: the server's count, or else an estimate */
    int32_t least_tokens; /* the same, whatever a chat template leaves out of a history */
};

/* Pass N holds the Nth replay of every script. Its text is new, so it has marks of its own. */
struct pass {
    uint64_t number;
    struct mark *marks; /* by passage */
    size_t plays_left;
    struct pass *next;
};

enum { TOOL_LISTS_REMEMBERED = 256 };

struct plays {
    const struct workload *workload;
    struct repertoire repertoire;
    uint64_t key; /* sets this point's text apart, and this machine's */
    struct pass *oldest_pass;
    struct pass **next_passes; /* by script */
    struct mark *standing_marks;
    int64_t *prefix_ids; /* by group: of the first request with that shared prefix */
    struct {
        uint64_t hash;
        int64_t id;
    } tool_lists[TOOL_LISTS_REMEMBERED];
    uint64_t begun;
    uint32_t *path; /* scratch */
};

/* The server's reply to a step. */
struct step_reply {
    struct transcript transcript;
    int64_t id; /* of its request; 0 unless the reply is whole, and so goes into later prompts */
    int32_t tokens; /* without reasoning */
};

struct play {
    struct plays *plays;
    const struct script *script;
    struct pass *pass;
    uint64_t key;               /* of its text */
    int64_t name;               /* for the session header */
    uint32_t group;             /* which shared prefix it has */
    struct step_reply *answers; /* by step; NULL if no prompt holds a reply */
};

/* A request of a play. A primer's prompt may end in a reply, and so be no step's. */
struct cue {
    uint32_t step, passage;
};

/* The plays must not move afterwards. */
void plays_init(struct plays *plays, const struct workload *workload,
                const struct repertoire_settings *settings, uint64_t key);
void plays_fini(struct plays *plays);

void play_init(struct play *play, struct plays *plays, uint32_t script);
void play_fini(struct play *play);

static inline const struct scripts *play_scripts(const struct play *play) {
    return play->plays->repertoire.scripts;
}

static inline const struct step *play_step(const struct play *play, uint32_t step) {
    return script_step(play_scripts(play), play->script, step);
}

static inline int32_t play_output_tokens(const struct play *play, uint32_t step) {
    return play->plays->repertoire.output_tokens[play->script->first_step + step];
}

/* What the chat template adds before the passage. A reply's share goes with the message after it.
 */
static inline double play_template_tokens(const struct play *play, const struct passage *passage) {
    const struct calibration *costs = &play->plays->workload->prompts.calibration;
    if (!passage->opens_message)
        return 0;
    return passage->parent ? costs->turn_overhead_tokens : costs->overhead_tokens;
}

/* Gives the record its prompt's length, and what that shares. Returns an estimate of the length. */
int32_t play_send(struct play *play, struct cue cue, struct request_record *request);
/* Takes in the server's counts, and mends the record where they cannot be right. */
void play_finish(struct play *play, struct cue cue, struct request_record *request);
