#include "workload/play.h"

#include "base/memory.h"
#include "workload/token_guess.h"

static struct pass *new_pass(const struct plays *plays, uint64_t number) {
    struct pass *pass = alloc_zeroed(1, sizeof *pass);
    *pass = (struct pass){number, .plays_left = plays->repertoire.scripts->count};
    return pass;
}

static void drop_oldest_pass(struct plays *plays) {
    struct pass *pass = plays->oldest_pass;
    plays->oldest_pass = pass->next;
    free(pass->marks);
    free(pass);
}

void plays_init(struct plays *plays, const struct workload *workload,
                const struct repertoire_settings *settings, uint64_t key) {
    *plays = (struct plays){.workload = workload, .key = random_keyed(key, ~settings->shard).state};
    repertoire_init(&plays->repertoire, workload, settings);
    const struct scripts *scripts = plays->repertoire.scripts;
    plays->oldest_pass = new_pass(plays, 0);
    plays->next_passes = alloc_zeroed(scripts->count, sizeof(struct pass *));
    for (size_t i = 0; i < scripts->count; i++)
        plays->next_passes[i] = plays->oldest_pass;
    plays->standing_marks = alloc_zeroed(scripts->passage_count, sizeof(struct mark));
    plays->path = alloc_zeroed(scripts->passage_count, sizeof *plays->path);
    plays->prefix_ids = alloc_zeroed(workload_prefix_groups(workload), sizeof(int64_t));
}

void plays_fini(struct plays *plays) {
    while (plays->oldest_pass)
        drop_oldest_pass(plays);
    repertoire_fini(&plays->repertoire);
    free(plays->next_passes);
    free(plays->standing_marks);
    free(plays->path);
    free(plays->prefix_ids);
}

static bool holds_replies(const struct play *play) {
    for (uint32_t i = 1; i < play->script->step_count; i++)
        if (!play_step(play, i)->input_tokens)
            return true;
    return false;
}

void play_init(struct play *play, struct plays *plays, uint32_t script) {
    const struct scripts *scripts = plays->repertoire.scripts;
    struct pass *pass = plays->next_passes[script];
    if (!pass->next) {
        pass->marks = alloc_zeroed(scripts->passage_count, sizeof *pass->marks);
        pass->next = new_pass(plays, pass->number + 1);
    }
    plays->next_passes[script] = pass->next;
    struct random naming = random_keyed(plays->key ^ plays->workload->prompts.salt, plays->begun);
    *play = (struct play){plays,
                          &scripts->items[script],
                          pass,
                          .key = random_keyed(plays->key, pass->number).state,
                          .name = (int64_t)(random_next(&naming) >> 1 | 1),
                          .group =
                              (uint32_t)(plays->begun++ % workload_prefix_groups(plays->workload))};
    if (holds_replies(play))
        play->answers = alloc_zeroed(play->script->step_count, sizeof *play->answers);
}

void play_fini(struct play *play) {
    for (uint32_t i = 0; play->answers && i < play->script->step_count; i++)
        transcript_fini(&play->answers[i].transcript);
    free(play->answers);
    if (!--play->pass->plays_left) {
        free(play->pass->marks);
        play->pass->marks = NULL;
    }
    while (!play->plays->oldest_pass->plays_left)
        drop_oldest_pass(play->plays);
}

static struct mark *mark_of(const struct play *play, uint32_t passage) {
    return play_scripts(play)->passages[passage].is_standing ? &play->plays->standing_marks[passage]
                                                             : &play->pass->marks[passage];
}

static int32_t guess_tokens(const struct play *play, size_t bytes) {
    return (int32_t)fmin((double)bytes / fmax(play->plays->workload->bytes_per_token, 1),
                         MAX_LENGTH_TOKENS);
}

static struct mark size_of(const struct play *play, const struct passage *passage) {
    const struct scripts *scripts = play_scripts(play);
    if (passage->kind == PASSAGE_BLOCKS) {
        int32_t tokens = passage->blocks.tokens;
        if (play->plays->workload->options->template_on_top)
            tokens += (int32_t)lround(play_template_tokens(play, passage));
        return (struct mark){.tokens = tokens, .least_tokens = tokens};
    }
    if (passage->kind == PASSAGE_REPLY && play->answers[passage->said.step].id)
        return (struct mark){.tokens = play->answers[passage->said.step].tokens};
    if (!passage->said.message)
        return (struct mark){.tokens = play_output_tokens(play, passage->said.step)};
    struct mark size = {.tokens = guess_tokens(play, scripts_said_bytes(scripts, passage))};
    if (passage->speaker != SPEAKER_MODEL)
        size.least_tokens =
            (int32_t)token_guess_of(scripts_text(scripts, scripts_message(scripts, passage)->text))
                .words;
    return size;
}

static int32_t add_tokens(int32_t tokens, int32_t more) {
    return (int32_t)min_i64((int64_t)tokens + more, INT32_MAX);
}

static void share(struct request_record *request, int32_t tokens, int64_t id) {
    request->shared_tokens = add_tokens(request->shared_tokens, tokens);
    request->reuses = id;
}

/* What opens a session besides its passages: tools, which templates put first, and any shared
 * prefix. Returns its tokens. */
static int32_t send_lead(struct play *play, const struct step *step,
                         struct request_record *request) {
    struct plays *plays = play->plays;
    int32_t tools = guess_tokens(play, step->tools_bytes),
            prefix = (int32_t)plays->workload->options->shared_prefix_tokens;
    if (tools) {
        uint64_t hash = random_hash(0, scripts_text(play_scripts(play), step->fields));
        size_t place = hash % TOOL_LISTS_REMEMBERED;
        if (plays->tool_lists[place].hash == hash)
            share(request, tools, request->reuses ? request->reuses : plays->tool_lists[place].id);
        else
            plays->tool_lists[place].id = request->id;
        plays->tool_lists[place].hash = hash;
    }
    if (prefix && plays->prefix_ids[play->group])
        share(request, prefix, plays->prefix_ids[play->group]);
    else if (prefix)
        plays->prefix_ids[play->group] = request->id;
    return tools + prefix;
}

/* The server has a reply in its cache if it comes back as it was made. */
static void share_reply(const struct play *play, const struct passage *passage,
                        struct request_record *request) {
    if (passage->kind != PASSAGE_REPLY)
        return;
    const struct step_reply *answer = &play->answers[passage->said.step];
    if (answer->id && !answer->transcript.has_reasoning &&
        play_step(play, passage->said.step)->passage == passage->parent)
        share(request, answer->tokens, answer->id);
}

int32_t play_send(struct play *play, struct cue cue, struct request_record *request) {
    const struct passage *passages = play_scripts(play)->passages;
    const struct step *step = play_step(play, cue.step);
    uint32_t *path = play->plays->path, known = cue.passage;
    size_t depth = 0;
    for (; known && !mark_of(play, known)->id; known = passages[known].parent)
        path[depth++] = known;
    struct mark mark = *mark_of(play, known);
    share(request, mark.tokens, mark.id);
    if (depth)
        share_reply(play, &passages[path[depth - 1]], request);
    int32_t lead = !known || passages[known].is_standing ? send_lead(play, step, request) : 0;
    while (depth--) {
        const struct passage *passage = &passages[path[depth]];
        struct mark size = size_of(play, passage);
        if (!passage->is_standing) {
            size.tokens = add_tokens(size.tokens, lead);
            lead = 0;
        }
        mark = (struct mark){request->id, add_tokens(mark.tokens, size.tokens),
                             add_tokens(mark.least_tokens, size.least_tokens)};
        *mark_of(play, path[depth]) = mark;
    }
    /* A prompt with replies or recorded text has a length that only the server knows. */
    request->asked_input_tokens =
        step->input_tokens && cue.passage == step->passage ? mark.tokens : -1;
    return mark.tokens;
}

/* Ollama leaves cached tokens out of its count. */
static void check_count(const struct play *play, const struct mark *mark,
                        struct request_record *request) {
    const double least_share = 0.9, slack_tokens = 8;
    double least = least_share * mark->least_tokens - slack_tokens;
    int32_t counted = request->input_tokens;
    if (counted < 0 || counted >= least || !request->shared_tokens ||
        !play->plays->workload->prompts.calibration.counted)
        return;
    int32_t with_cached = add_tokens(counted, (int32_t)max_i64(request->cached_tokens, 0));
    request->input_tokens =
        with_cached >= least ? with_cached : (int32_t)max_i64(mark->tokens, mark->least_tokens);
    request->uncounted_tokens = request->input_tokens - counted;
}

/* Spreads the error of the estimate over the passages that were new. */
static void take_count(const struct play *play, struct cue cue,
                       const struct request_record *request) {
    const struct passage *passages = play_scripts(play)->passages;
    double estimated = mark_of(play, cue.passage)->tokens, shared = request->shared_tokens;
    double scale =
        estimated > shared ? fmax(request->input_tokens - shared, 0) / (estimated - shared) : 1;
    for (uint32_t at = passages[cue.passage].parent; at && mark_of(play, at)->id == request->id;
         at = passages[at].parent) {
        struct mark *mark = mark_of(play, at);
        if (mark->tokens > shared)
            mark->tokens = (int32_t)(shared + (mark->tokens - shared) * scale);
    }
    mark_of(play, cue.passage)->tokens = request->input_tokens;
}

static void take_answer(struct step_reply *answer, const struct play *play,
                        const struct request_record *request) {
    struct transcript *transcript = &answer->transcript;
    size_t calls = transcript->call_count;
    if (request->skipped_tokens) {
        transcript_fini(transcript);
        return;
    }
    transcript_drop_broken_calls(transcript);
    transcript->has_reasoning |= request->hidden_tokens > 0 || transcript->call_count < calls;
    answer->id = request->id;
    answer->tokens = transcript->has_reasoning || request->output_tokens < 0
                         ? guess_tokens(play, transcript->text.len)
                         : (int32_t)record_tokens_per_choice(request);
}

void play_finish(struct play *play, struct cue cue, struct request_record *request) {
    /* A stand-in of the whole length keeps the later prompts as long as they were to be. */
    if (request->outcome == OUTCOME_ABANDONED && play->answers)
        transcript_fini(&play->answers[cue.step].transcript);
    if (request->outcome != OUTCOME_OK)
        return;
    check_count(play, mark_of(play, cue.passage), request);
    /* A count over several passes of the model is not the size of the history. */
    if (request->input_tokens >= 0 && request->asked_input_tokens < 0 && !request->has_other_steps)
        take_count(play, cue, request);
    if (play->answers)
        take_answer(&play->answers[cue.step], play, request);
}
