#include "workload/script_synthetic.h"

#include "base/clock.h"
#include "base/memory.h"

enum { STEPS_IN_A_SAMPLE = 50000, MOST_SCRIPTS = 4096, BLOCK_TOKENS = 512 };

static uint32_t add_passage(struct scripts *scripts, struct passage passage) {
    APPEND(scripts->passages, scripts->passage_count) = passage;
    return (uint32_t)scripts->passage_count - 1;
}

static void add_turn(struct scripts *scripts, struct script *script, int32_t tokens,
                     struct random *random) {
    uint32_t before = script->step_count ? script->step_count - 1 : NO_STEP, parent = 0;
    if (script->step_count++)
        parent = add_passage(
            scripts, (struct passage){script_step(scripts, script, before)->passage, PASSAGE_REPLY,
                                      SPEAKER_MODEL, .opens_message = true, .said.step = before});
    struct passage text = {parent, PASSAGE_BLOCKS, SPEAKER_USER, .opens_message = true,
                           .blocks = {random_next(random), tokens, BLOCK_TOKENS}};
    APPEND(scripts->steps, scripts->step_count) =
        (struct step){add_passage(scripts, text), (uint32_t)scripts->wait_count, .wait_count = 1,
                      .reuses = before, .input_tokens = parent ? 0 : tokens};
    APPEND(scripts->waits, scripts->wait_count) = (struct wait){.step = before};
}

void scripts_make_up(struct scripts *scripts, const struct workload_options *options,
                     struct lengths lengths, struct random *random) {
    struct range turns = options->turns, first = options_first_turn(options, lengths.input);
    /* Each number of turns is equally common, so that the mean is exact. */
    int64_t choices = turns.max - turns.min + 1;
    int64_t wanted = min_i64(2 * STEPS_IN_A_SAMPLE / (turns.min + turns.max), MOST_SCRIPTS);
    int64_t count = choices * max_i64(wanted / choices, 1);
    add_passage(scripts, (struct passage){0});
    for (int64_t i = 0; i < count; i++) {
        struct script script = {.first_step = (uint32_t)scripts->step_count};
        add_turn(scripts, &script,
                 range_draw(first, random) - (int32_t)options->shared_prefix_tokens, random);
        while (script.step_count < turns.min + i % choices)
            add_turn(scripts, &script, range_draw(lengths.input, random), random);
        APPEND(scripts->items, scripts->count) = script;
    }
}
