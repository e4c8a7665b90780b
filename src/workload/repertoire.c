#include "workload/repertoire.h"

#include "base/memory.h"
#include "workload/script_synthetic.h"

static struct follower follower_of(const struct workload_options *options, uint32_t step,
                                   const struct wait *wait, struct random *random) {
    bool thinks = options->think_is_given && wait->step != NO_STEP;
    int64_t pause_ns = thinks ? time_range_draw(options->think, random) : wait->pause_ns;
    return (struct follower){step, .pause_ns = min_i64(pause_ns, options->max_pause_ns),
                             .gap_ns = wait->includes_reply && !thinks ? pause_ns : NEVER_NS};
}

static void add_script(struct repertoire *repertoire, const struct workload *workload,
                       const struct script *script, struct range output, struct random *random) {
    const struct scripts *scripts = repertoire->scripts;
    for (uint32_t place = script->step_count; place--;) {
        const struct step *step = script_step(scripts, script, place);
        repertoire->output_tokens[script->first_step + place] =
            output.max ? range_draw(output, random)
                       : workload_reply_tokens(workload, step->output_tokens, step->reply_bytes);
        for (uint32_t i = step->first_wait; i < step->first_wait + step->wait_count; i++) {
            const struct wait *wait = &scripts->waits[i];
            repertoire->followers[i] = follower_of(workload->options, place, wait, random);
            if (wait->step == NO_STEP)
                continue;
            uint32_t *first = &repertoire->first_followers[script->first_step + wait->step];
            repertoire->followers[i].next = *first;
            *first = i + 1;
        }
    }
}

void repertoire_init(struct repertoire *repertoire, const struct workload *workload,
                     const struct repertoire_settings *settings) {
    const struct workload_options *options = workload->options;
    struct random random = random_keyed(settings->seed, UINT64_MAX - 2);
    *repertoire =
        (struct repertoire){.scripts = &workload->scripts,
                            .rest = {min_i64(options->think.min_ns, options->max_pause_ns),
                                     min_i64(options->think.max_ns, options->max_pause_ns)}};
    if (!workload->scripts.count) {
        scripts_make_up(&repertoire->made_up, options, settings->lengths, &random);
        repertoire->scripts = &repertoire->made_up;
    }
    const struct scripts *scripts = repertoire->scripts;
    repertoire->first = scripts->count * settings->shard / settings->shards;
    repertoire->output_tokens = alloc_zeroed(scripts->step_count, sizeof(int32_t));
    repertoire->first_followers = alloc_zeroed(scripts->step_count, sizeof(uint32_t));
    repertoire->followers = alloc_zeroed(scripts->wait_count, sizeof(struct follower));
    repertoire->order = alloc_zeroed(scripts->count, sizeof(uint32_t));
    for (uint32_t i = 0; i < scripts->count; i++) {
        add_script(repertoire, workload, &scripts->items[i], settings->lengths.output, &random);
        uint32_t place = settings->shuffles ? random_below(&random, i + 1) : i;
        repertoire->order[i] = repertoire->order[place];
        repertoire->order[place] = i;
    }
}

uint32_t repertoire_take(struct repertoire *repertoire) {
    return repertoire
        ->order[(repertoire->first + repertoire->taken++) % repertoire->scripts->count];
}

void repertoire_fini(struct repertoire *repertoire) {
    scripts_fini(&repertoire->made_up);
    free(repertoire->output_tokens);
    free(repertoire->first_followers);
    free(repertoire->followers);
    free(repertoire->order);
}
