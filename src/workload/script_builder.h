/* Builds scripts, one at a time. A prompt is built by adding passages to a path, which starts at
 * passage 0: each call takes the path's last passage and returns its new last one. Equal prefixes
 * give the same passage. A passage's parent may have a higher index, and may change as prompts are
 * added, but the path that an index stands for never does. */
#pragma once

#include "base/id_map.h"
#include "workload/script.h"

struct script_builder {
    struct scripts *scripts;
    struct passage_note *notes; /* one for each passage */
    struct id_map children, messages, texts;
    struct script script; /* the one at hand */
    uint32_t first_wait;  /* of the next step */
    uint64_t filler_count;
    struct buf compact;
};

/* Blocks whose ids are consecutive. The last may be short. */
struct block_run {
    uint64_t first_id;
    int32_t tokens, block_tokens;
    enum speaker speaker;
    bool opens_message, is_standing;
};

/* As struct stored_message. */
struct recorded_message {
    struct span text, parts, members, call_id;
    const struct tool_call *calls;
    size_t call_count;
};

/* Empties `scripts`, which outlives the builder. */
void script_builder_init(struct script_builder *builder, struct scripts *scripts);
void script_builder_fini(struct script_builder *builder);

void script_begin(struct script_builder *builder);
/* A script with no steps is left out, and counted as empty. */
void script_end(struct script_builder *builder);

/* Added to ids that are local to the script at hand, it makes them unique. */
uint64_t script_local_base(const struct script_builder *builder);
/* The first of as many consecutive ids as a run needs, which nothing else has. */
uint64_t script_fresh_id(struct script_builder *builder);

/* With no tokens, it returns `path`. */
uint32_t script_add_blocks(struct script_builder *builder, uint32_t path, struct block_run run);
/* `message` is from script_keep_message. A reply's is 0 if none was recorded. */
uint32_t script_add_message(struct script_builder *builder, uint32_t path, enum speaker speaker,
                            uint32_t message);
uint32_t script_add_reply(struct script_builder *builder, uint32_t path, uint32_t step,
                          uint32_t message);

/* These three are for paths that are all blocks. A path is cut where one of its blocks ends. */
int32_t script_path_tokens(const struct script_builder *builder, uint32_t path);
int32_t script_shared_tokens(const struct script_builder *builder, uint32_t path, uint32_t other);
uint32_t script_cut_path(struct script_builder *builder, uint32_t path, int32_t tokens);

/* These store equal contents once, and refuse text that a server would refuse. */
bool script_keep_message(struct script_builder *builder, const struct recorded_message *recorded,
                         uint32_t *message, struct error *err);
bool script_keep_json(struct script_builder *builder, struct span json, struct stored *stored,
                      struct error *err);

/* For the next step. Of two waits for one step, the longer counts. */
struct wait *script_add_wait(struct script_builder *builder, uint32_t step, int64_t pause_ns);
/* A wait for the step before, or for the session's start. */
void script_add_pause(struct script_builder *builder, int64_t pause_ns);
/* Fills in the step's waits, `reuses` and `input_tokens`. With no wait, it follows the step before
 * it, or the session's start, at once. It fails only past MOST_STEPS. */
bool script_add_step(struct script_builder *builder, struct step step, struct error *err);
bool script_check_step_count(size_t count, struct error *err);
