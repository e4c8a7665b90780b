#include "workload/script_fit.h"

#include <inttypes.h>

#include "base/memory.h"

struct system_prompt {
    uint64_t hash;
    uint32_t passage;
};

static int by_hash(const void *left, const void *right) {
    const struct system_prompt *a = left, *b = right;
    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    return a->passage < b->passage ? -1 : 1;
}

void scripts_share_system_prompts(struct scripts *scripts) {
    struct system_prompt *prompts = alloc_zeroed(scripts->passage_count, sizeof *prompts);
    uint32_t *first_alike = alloc_zeroed(scripts->passage_count, sizeof *first_alike);
    size_t count = 0;
    for (uint32_t i = 1; i < scripts->passage_count; i++) {
        const struct passage *passage = &scripts->passages[i];
        if (passage->parent || passage->kind != PASSAGE_MESSAGE ||
            passage->speaker != SPEAKER_SYSTEM)
            continue;
        const struct stored_message *message = scripts_message(scripts, passage);
        uint64_t hash = random_hash(0, scripts_text(scripts, message->text));
        hash = random_hash(hash, scripts_text(scripts, message->parts));
        prompts[count++] =
            (struct system_prompt){random_hash(hash, scripts_text(scripts, message->members)), i};
    }
    qsort(prompts, count, sizeof *prompts, by_hash);
    for (size_t i = 1, first = 0; i < count; i++) {
        if (prompts[i].hash != prompts[first].hash) {
            first = i;
            continue;
        }
        first_alike[prompts[i].passage] = prompts[first].passage;
        scripts->passages[prompts[first].passage].is_standing = true;
    }
    for (struct passage *passage = scripts->passages;
         passage < scripts->passages + scripts->passage_count; passage++)
        if (first_alike[passage->parent])
            passage->parent = first_alike[passage->parent];
    free(first_alike);
    free(prompts);
}

struct fitting {
    const struct workload *workload;
    int32_t output_tokens;
    double *tokens_through; /* by passage: a likely upper bound, or 0 until it is known */
    uint32_t *path;
};

static double reply_tokens(const struct fitting *fitting, const struct step *step) {
    return fitting->output_tokens
               ? fitting->output_tokens
               : workload_reply_tokens(fitting->workload, step->output_tokens, step->reply_bytes);
}

static double most_tokens_of(const struct fitting *fitting, const struct script *script,
                             const struct passage *passage) {
    const struct scripts *scripts = &fitting->workload->scripts;
    if (passage->kind == PASSAGE_BLOCKS)
        return passage->blocks.tokens;
    double recorded = workload_most_tokens(fitting->workload, scripts_said_bytes(scripts, passage));
    if (passage->kind == PASSAGE_MESSAGE)
        return recorded + TEMPLATE_TOKENS_PER_MESSAGE;
    double live = reply_tokens(fitting, script_step(scripts, script, passage->said.step));
    if (!passage->said.message)
        return live;
    /* The recorded calls follow a live reply that makes none. */
    return scripts_message(scripts, passage)->call_count ? live + recorded : live;
}

static double most_prompt_tokens(struct fitting *fitting, const struct script *script,
                                 const struct step *step) {
    const struct workload *workload = fitting->workload;
    const struct passage *passages = workload->scripts.passages;
    if (step->input_tokens)
        return step->input_tokens;
    size_t depth = 0;
    for (uint32_t at = step->passage; at && fitting->tokens_through[at] == 0;
         at = passages[at].parent)
        fitting->path[depth++] = at;
    while (depth--) {
        const struct passage *passage = &passages[fitting->path[depth]];
        fitting->tokens_through[fitting->path[depth]] =
            fitting->tokens_through[passage->parent] + most_tokens_of(fitting, script, passage);
    }
    return fitting->tokens_through[step->passage] + prompts_shared_tokens(&workload->prompts) +
           (double)workload->options->shared_prefix_tokens +
           workload_most_tokens(workload, step->tools_bytes);
}

static uint32_t steps_that_fit(struct fitting *fitting, const struct script *script,
                               double *peak_tokens) {
    const struct workload *workload = fitting->workload;
    const struct lengths_list *longest = &workload->options->longest_row;
    uint32_t fitting_steps = script->step_count;
    *peak_tokens = 0;
    for (uint32_t i = 0; i < script->step_count; i++) {
        const struct step *step = script_step(&workload->scripts, script, i);
        double prompt = most_prompt_tokens(fitting, script, step),
               total = prompt + reply_tokens(fitting, step);
        *peak_tokens = fmax(*peak_tokens, total);
        if (!i && longest->count &&
            (prompt > longest->items->input.max || total > longest->items->output.max))
            fitting_steps = 0;
        if (workload->context_tokens && total > workload->context_tokens && i < fitting_steps)
            fitting_steps = i;
    }
    return fitting_steps;
}

bool scripts_fit(struct workload *workload, int32_t output_tokens, struct error *err) {
    struct scripts *scripts = &workload->scripts;
    struct fitting fitting = {workload, output_tokens,
                              alloc_zeroed(scripts->passage_count, sizeof(double)),
                              alloc_zeroed(scripts->passage_count, sizeof(uint32_t))};
    size_t kept = 0;
    double least_peak_tokens = INFINITY;
    for (size_t i = 0; i < scripts->count; i++) {
        struct script script = scripts->items[i];
        double peak_tokens;
        uint32_t steps = steps_that_fit(&fitting, &script, &peak_tokens);
        least_peak_tokens = fmin(least_peak_tokens, peak_tokens);
        if (steps < (workload->options->sessions ? script.step_count : 1))
            continue;
        script.step_count = steps;
        scripts->items[kept++] = script;
    }
    free(fitting.tokens_through);
    free(fitting.path);
    scripts->long_sessions += (int64_t)(scripts->count - kept);
    scripts->count = kept;
    return kept || fail(err,
                        "no session fits %s; the shortest may need %.0f tokens, and the limit is "
                        "%d; give shorter sessions, or raise the server's %s",
                        workload->options->longest_row.count ? "--longest-row and the context limit"
                                                             : "the server's context limit",
                        ceil(least_peak_tokens), workload->context_tokens,
                        workload->context_setting ? workload->context_setting : "limit");
}
