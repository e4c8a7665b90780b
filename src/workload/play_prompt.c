/* Makes the messages of a session's request from the passages on its path. */
#include "base/memory.h"
#include "workload/generated.h"

struct composer {
    const struct request_spec *spec;
    const struct play *play;
    const struct scripts *scripts;
    struct request *request;
    bool has_opened;      /* it is past what other sessions may have too */
    double excess_tokens; /* of the chat template, still to be taken off the blocks */
    /* The calls of the model's latest message, which results must answer. */
    const struct stored_message *recorded;
    size_t first_call, call_count;
    uint64_t answered_calls[2];
};

static uint64_t text_number(const struct play *play, uint64_t name) {
    return random_next(&(struct random){play->key + name * UINT64_C(0xd1342543de82ef95)});
}

static int32_t block_count(const struct passage *passage) {
    return (passage->blocks.tokens - 1) / passage->blocks.block_tokens + 1;
}

static int32_t blocks_per_part(const struct passage *passage) {
    return (int32_t)max_i64(MOST_PART_TOKENS / passage->blocks.block_tokens, 1);
}

/* The template takes the place of a block's words, but not of those that set it apart. */
static double words_of_block(const struct passage *passage, int32_t block, double *excess_tokens) {
    int32_t size = passage->blocks.block_tokens;
    double tokens = fmin(size, passage->blocks.tokens - block * size);
    double least = passage->parent && block + 1 == block_count(passage) ? 1 : PROMPT_UNIQUE_WORDS;
    double taken = fmin(*excess_tokens, fmax(tokens - least, 0));
    *excess_tokens -= taken;
    return tokens - taken;
}

/* The part's number holds a passage and its first block there. Its tokens are the excess. */
static void generate_blocks(const struct part *part, struct buf *out) {
    const struct play *play = ((const struct request_spec *)part->source)->play;
    const struct passage *passage = &play_scripts(play)->passages[part->number >> 32];
    int32_t first = (int32_t)(uint32_t)part->number,
            end = (int32_t)min_i64(first + blocks_per_part(passage), block_count(passage));
    double excess_tokens = part->tokens;
    for (int32_t block = first; block < end; block++)
        prompts_write_words(&play->plays->workload->prompts,
                            text_number(play, passage->blocks.first_id + (uint64_t)block),
                            words_of_block(passage, block, &excess_tokens), out);
}

static void add_corpus_text(struct composer *composer, const struct passage *passage, bool opens) {
    const struct workload *workload = composer->play->plays->workload;
    uint64_t number = text_number(composer->play, passage->blocks.first_id);
    double tokens = passage->blocks.tokens - composer->excess_tokens;
    composer->excess_tokens = 0;
    if (opens && !workload->options->no_salt) {
        add_generated(composer->request, composer->spec, generate_salt, number, 0);
        tokens -= prompts_salt_tokens(&workload->prompts, number);
    }
    /* The passages are numbered in the order of the scripts, with a reply between two texts. */
    corpus_add_prompt(composer->spec->generator->corpus,
                      (uint64_t)(passage - composer->scripts->passages) / 2 +
                          (uint64_t)(composer->play->script - composer->scripts->items + 1) / 2,
                      tokens, composer->request);
}

static void add_blocks(struct composer *composer, const struct passage *passage) {
    bool opens = !composer->has_opened;
    composer->has_opened = true;
    if (passage->opens_message)
        request_add_message(composer->request, passage->speaker);
    if (!composer->play->plays->workload->options->template_on_top)
        composer->excess_tokens += play_template_tokens(composer->play, passage);
    if (opens)
        add_prefix(composer->request, composer->spec);
    if (composer->spec->generator->corpus) {
        add_corpus_text(composer, passage, opens);
        return;
    }
    uint64_t index = (uint64_t)(passage - composer->scripts->passages);
    for (int32_t block = 0; block < block_count(passage);) {
        int32_t end = (int32_t)min_i64(block + blocks_per_part(passage), block_count(passage));
        add_generated(composer->request, composer->spec, generate_blocks,
                      index << 32 | (uint64_t)block, composer->excess_tokens);
        for (; block < end && composer->excess_tokens > 0; block++)
            words_of_block(passage, block, &composer->excess_tokens);
        block = end;
    }
}

/* Keeps a replay of recorded text out of the cache. */
static void add_opening(struct composer *composer, const struct stored_message *message) {
    const struct play *play = composer->play;
    bool has_words = add_prefix(composer->request, composer->spec) > 0;
    composer->has_opened = true;
    if (!play->plays->workload->options->no_salt) {
        add_generated(composer->request, composer->spec, generate_salt,
                      text_number(play, ~(uint64_t)play->script->first_step), 0);
        has_words = true;
    }
    if (has_words && message->text.len)
        request_add_text(composer->request, span_of(" "));
}

static struct message *last_message(const struct composer *composer) {
    return &composer->request->messages[composer->request->message_count - 1];
}

static void add_recorded_content(struct composer *composer, const struct stored_message *message) {
    if (message->text.len)
        request_add_text(composer->request, scripts_text(composer->scripts, message->text));
    if (message->parts.len)
        request_add_part(
            composer->request,
            (struct part){PART_CONTENT, .bytes = scripts_text(composer->scripts, message->parts)});
    last_message(composer)->members = scripts_text(composer->scripts, message->members);
}

/* Live calls take the places of recorded ones. The rest of those stay, since results follow. */
static void add_calls(struct composer *composer, const struct transcript *live,
                      const struct stored_message *recorded) {
    const struct scripts *scripts = composer->scripts;
    size_t live_count = live ? live->call_count : 0;
    composer->first_call = composer->request->call_count;
    composer->recorded = recorded;
    for (size_t i = 0; i < live_count; i++) {
        const struct transcribed_call *call = &live->calls[i];
        request_add_call(composer->request,
                         (struct tool_call){buf_span(&call->id), buf_span(&call->name),
                                            buf_span(&call->arguments)});
    }
    for (size_t i = live_count; recorded && i < recorded->call_count; i++) {
        const struct stored_call *call = &scripts->calls[recorded->first_call + i];
        request_add_call(composer->request,
                         (struct tool_call){scripts_text(scripts, call->id),
                                            scripts_text(scripts, call->name),
                                            scripts_text(scripts, call->arguments)});
    }
    composer->call_count = live_count;
    memset(composer->answered_calls, 0, sizeof composer->answered_calls);
}

/* The id under which the recorded call that a result answers was sent. */
static struct span answered_id(struct composer *composer, struct span id) {
    const struct stored_message *recorded = composer->recorded;
    for (size_t i = 0; recorded && i < recorded->call_count && i < composer->call_count; i++) {
        struct span own =
            scripts_text(composer->scripts, composer->scripts->calls[recorded->first_call + i].id);
        uint64_t bit = UINT64_C(1) << i % 64;
        if (composer->answered_calls[i / 64] & bit || own.len != id.len ||
            memcmp(own.at, id.at, id.len) != 0)
            continue;
        composer->answered_calls[i / 64] |= bit;
        return composer->request->calls[composer->first_call + i].id;
    }
    return id;
}

/* Hosted APIs refuse a call that has no result. */
static void close_calls(struct composer *composer) {
    for (size_t i = 0; i < composer->call_count; i++) {
        if (composer->answered_calls[i / 64] >> i % 64 & 1)
            continue;
        request_add_message(composer->request, SPEAKER_TOOL);
        last_message(composer)->call_id = composer->request->calls[composer->first_call + i].id;
    }
    composer->call_count = 0;
}

static void add_said(struct composer *composer, const struct passage *passage) {
    const struct play *play = composer->play;
    const struct stored_message *message =
        passage->said.message ? scripts_message(composer->scripts, passage) : NULL;
    const struct transcript *live =
        passage->kind == PASSAGE_REPLY && play->answers[passage->said.step].id
            ? &play->answers[passage->said.step].transcript
            : NULL;
    request_add_message(composer->request, passage->speaker);
    if (message && !composer->has_opened && !passage->is_standing)
        add_opening(composer, message);
    if (live)
        request_add_text(composer->request, buf_span(&live->text));
    else if (message)
        add_recorded_content(composer, message);
    else
        add_words(composer->request, composer->spec,
                  text_number(play, ~(uint64_t)(play->script->first_step + passage->said.step) / 2),
                  play_output_tokens(play, passage->said.step));
    if (passage->speaker == SPEAKER_MODEL)
        add_calls(composer, live, message);
    else if (message && message->call_id.len)
        last_message(composer)->call_id =
            answered_id(composer, scripts_text(composer->scripts, message->call_id));
}

void play_compose(const struct request_spec *spec, struct request *request) {
    const struct scripts *scripts = play_scripts(spec->play);
    const struct step *step = play_step(spec->play, spec->cue.step);
    struct composer composer = {spec, spec->play, scripts, .request = request};
    uint32_t *path = NULL;
    size_t depth = 0;
    for (uint32_t at = spec->cue.passage; at; at = scripts->passages[at].parent)
        APPEND(path, depth) = at;
    while (depth--) {
        const struct passage *passage = &scripts->passages[path[depth]];
        if (passage->speaker != SPEAKER_TOOL)
            close_calls(&composer);
        if (passage->kind == PASSAGE_BLOCKS)
            add_blocks(&composer, passage);
        else
            add_said(&composer, passage);
    }
    free(path);
    /* A primer that ends in a reply needs someone to speak after it. */
    if (spec->cue.passage != step->passage) {
        request_add_message(request, SPEAKER_USER);
        request_add_text(request, span_of(PROMPT_PAD));
    } else {
        close_calls(&composer);
    }
    request->session = spec->play->name;
    request->fields = scripts_text(scripts, step->fields);
    request->traits = step->traits;
}
