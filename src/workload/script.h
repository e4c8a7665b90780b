/* The one model of a session. A script lists a session's requests, each with the requests that it
 * waits for. A prompt is a path in a tree of passages, so what prompts share is stored once. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "workload/request.h"

enum { MOST_STEPS = UINT16_MAX, NO_STEP = UINT32_MAX };

/* A stretch of the scripts' `text`. Zeroed, it is absent. */
struct stored {
    uint32_t at, len;
};

/* Each is the inside of a JSON string. */
struct stored_call {
    struct stored id, name, arguments;
};

struct stored_message {
    struct stored text;    /* the inside of a JSON string */
    struct stored parts;   /* content that is not one text: JSON values, with commas between */
    struct stored members; /* such as a name, as JSON, each after a comma */
    struct stored call_id; /* of a tool's result */
    uint32_t first_call, call_count;
};

enum passage_kind {
    PASSAGE_BLOCKS,  /* synthetic words, made from the ids of consecutive blocks */
    PASSAGE_MESSAGE, /* recorded, and sent as it is */
    PASSAGE_REPLY,   /* what the server has answered to an earlier step of this session */
};

struct passage {
    uint32_t parent;    /* what comes before it; 0 for nothing, so no passage has that index */
    uint8_t kind;       /* enum passage_kind */
    uint8_t speaker;    /* enum speaker */
    bool opens_message; /* otherwise its blocks continue those of its parent */
    bool is_standing;   /* its blocks are the same in every replay, as a shared prefix is */
    union {
        struct {
            uint64_t first_id;
            /* The last block may be short. A chat template counts as part of the blocks that open
             * a message. */
            int32_t tokens, block_tokens;
        } blocks;
        /* Of a message or a reply. A reply's recorded message stands in where there is no live
         * one, and has the calls that later results answer. */
        struct {
            uint32_t message; /* 1 + an index into the messages; 0 if no reply was recorded */
            uint32_t step; /* of a reply, from its script's first; the prompt's own step must wait
                              for it, directly or through others */
        } said;
    };
};

/* A step is due at the latest of its waits. */
struct wait {
    uint32_t step; /* an earlier one, from its script's first; NO_STEP for the session's start */
    /* The file does not say when that step ended, so its reply's time is part of the pause. */
    bool includes_reply;
    int64_t pause_ns; /* from the end of that step's reply; not capped */
};

/* One request. */
struct step {
    uint32_t passage; /* the last of its prompt */
    uint32_t first_wait, wait_count;
    /* The latest of the earlier steps whose prompts share most with this one, or NO_STEP. */
    uint32_t reuses;
    int32_t input_tokens;  /* the whole prompt's; 0 unless it is all blocks */
    int32_t output_tokens; /* 0 if the file does not say */
    uint32_t reply_bytes;  /* of the recorded reply, whose tokens only the server knows */
    struct stored fields;  /* its own request fields, each after a comma */
    uint32_t tools_bytes;  /* of those */
    unsigned traits;       /* of those: enum request_trait */
    int64_t latency_ns;    /* as recorded, or 0 */
};

struct script {
    uint32_t first_step, step_count;
    uint32_t number; /* among the sessions of the files, from 1 */
};

/* Zeroed, there are none. */
struct scripts {
    const char *kind; /* its format, such as "weka" */
    struct script *items;
    struct step *steps;
    struct wait *waits;
    struct passage *passages;
    struct stored_message *messages;
    struct stored_call *calls;
    size_t count, step_count, wait_count, passage_count, message_count, call_count;
    struct buf text;
    json_t *ignored;  /* a list of the fields that are not used, or NULL */
    unsigned traits;  /* that any step has */
    bool needs_roles; /* it has tools, calls or content parts, which one joined text cannot hold */
    int64_t empty_sessions, long_sessions; /* that were left out */
    bool is_cut;                           /* reading stopped at --dataset-mib */
    uint64_t digest;
};

static inline struct span scripts_text(const struct scripts *scripts, struct stored stored) {
    return (struct span){buf_span(&scripts->text).at + stored.at, stored.len};
}

static inline const struct step *script_step(const struct scripts *scripts,
                                             const struct script *script, uint32_t step) {
    return &scripts->steps[script->first_step + step];
}

/* Of a passage that has one. */
static inline const struct stored_message *scripts_message(const struct scripts *scripts,
                                                           const struct passage *passage) {
    return &scripts->messages[passage->said.message - 1];
}

/* The size of what was recorded for a message or a reply. Images and the like count for little. */
size_t scripts_said_bytes(const struct scripts *scripts, const struct passage *passage);
void scripts_fini(struct scripts *scripts);
