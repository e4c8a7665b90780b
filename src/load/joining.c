#include "load/joining.h"

#include "base/memory.h"
#include "load/openers.h"

/* A conversation as short as this is played up to its place, so that all its replies are real. */
enum { MOST_STEPS_PLAYED_UP = 8 };

/* Scripts are proposed by their time at the usual pace, and then kept by their time at the real
 * one. So two servers of about one speed get the same sessions. */
struct timed_script {
    uint32_t script;
    double size;    /* neighbours are alike, so an even choice among them is a fair sample */
    double usual_s; /* its time at the usual pace */
    double sum_s;   /* of that, with all before it */
    double stretch; /* its time at the real pace, over that */
};

/* Returns when its last step ends. */
static int64_t time_script(const struct joining *joining, uint32_t index, struct pace pace,
                           double *latencies_s) {
    const struct repertoire *repertoire = joining->repertoire;
    const struct scripts *scripts = repertoire->scripts;
    const struct script *script = &scripts->items[index];
    struct step_times *times = joining->times;
    int64_t end_ns = 0;
    for (uint32_t i = 0; i < script->step_count; i++) {
        const struct step *step = script_step(scripts, script, i);
        int64_t start_ns = 0;
        for (uint32_t w = step->first_wait; w < step->first_wait + step->wait_count; w++) {
            uint32_t before = scripts->waits[w].step;
            struct step_times past = before == NO_STEP ? (struct step_times){0} : times[before];
            start_ns = max_i64(
                start_ns, follower_ready_ns(&repertoire->followers[w], past.start_ns, past.end_ns));
        }
        double latency_s = pace_latency_s(pace, repertoire->output_tokens[script->first_step + i]);
        int64_t latency_ns = latency_s > 0 ? llround(fmin(latency_s, 1e4) * 1e9) : step->latency_ns;
        start_ns = min_i64(start_ns, NEVER_NS / 4);
        times[i] = (struct step_times){start_ns, start_ns + max_i64(latency_ns, 1)};
        end_ns = max_i64(end_ns, times[i].end_ns);
        *latencies_s += ns_to_s(latency_ns);
    }
    return end_ns;
}

static double session_s(const struct joining *joining, uint32_t script, struct pace pace,
                        double *latencies_s) {
    return ns_to_s(time_script(joining, script, pace, latencies_s) + joining->rest_ns);
}

static double size_of(const struct scripts *scripts, const struct script *script) {
    double tokens = 0;
    for (uint32_t i = 0; i < script->step_count; i++)
        tokens += script_step(scripts, script, i)->input_tokens;
    return tokens / script->step_count + (double)script->step_count;
}

static int by_size(const void *left, const void *right) {
    const struct timed_script *a = left, *b = right;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return a->script < b->script ? -1 : 1;
}

void joining_init(struct joining *joining, const struct repertoire *repertoire, bool users_rest) {
    const struct scripts *scripts = repertoire->scripts;
    *joining =
        (struct joining){repertoire, .times = alloc_zeroed(MOST_STEPS, sizeof *joining->times),
                         .scripts = alloc_zeroed(scripts->count, sizeof *joining->scripts),
                         .rest_ns = users_rest ? time_range_mean_ns(repertoire->rest) : 0};
    for (uint32_t i = 0; i < scripts->count; i++)
        joining->scripts[i] =
            (struct timed_script){i, size_of(scripts, &scripts->items[i]),
                                  .usual_s = session_s(joining, i, USUAL_PACE, &(double){0})};
    qsort(joining->scripts, scripts->count, sizeof *joining->scripts, by_size);
    double sum_s = 0;
    for (size_t i = 0; i < scripts->count; i++)
        joining->scripts[i].sum_s = sum_s += joining->scripts[i].usual_s;
}

void joining_set_pace(struct joining *joining, struct pace pace) {
    const struct scripts *scripts = joining->repertoire->scripts;
    double sum_s = 0, latencies_s = 0, steps = 0;
    joining->pace = pace;
    joining->most_stretch = 0;
    for (struct timed_script *timed = joining->scripts; timed < joining->scripts + scripts->count;
         timed++) {
        double time_s = session_s(joining, timed->script, pace, &latencies_s);
        timed->stretch = time_s / timed->usual_s;
        joining->most_stretch = fmax(joining->most_stretch, timed->stretch);
        sum_s += time_s;
        steps += scripts->items[timed->script].step_count;
    }
    joining->session_s = sum_s / (double)scripts->count;
    joining->latency_s = latencies_s / steps;
    joining->cycle_s = sum_s / steps;
}

static const struct timed_script *script_at(const struct joining *joining, double share) {
    size_t low = 0, high = joining->repertoire->scripts->count - 1;
    double sum_s = share * joining->scripts[high].sum_s;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (joining->scripts[middle].sum_s < sum_s)
            low = middle + 1;
        else
            high = middle;
    }
    return &joining->scripts[low];
}

struct join joining_at(struct joining *joining, uint32_t script, double share) {
    double time_s = session_s(joining, script, joining->pace, &(double){0});
    return (struct join){script, llround(share * time_s * 1e9), joining->times};
}

struct join joining_choose(struct joining *joining, int64_t place, int64_t count, uint64_t seed) {
    struct random shared = random_keyed(seed, UINT64_MAX - 3),
                  own = random_keyed(~seed, (uint64_t)place);
    /* A lattice, moved at random: any one session is a fair draw, and together they leave no gap.
     */
    double script_shift = random_unit(&shared), course_shift = random_unit(&shared);
    const struct timed_script *timed =
        script_at(joining, ((double)place + script_shift) / (double)count);
    while (random_unit(&own) * joining->most_stretch > timed->stretch)
        timed = script_at(joining, random_unit(&own));
    return joining_at(joining, timed->script, fmod(spread_share(place, count) + course_shift, 1));
}

void joining_fini(struct joining *joining) {
    free(joining->times);
    free(joining->scripts);
}

void joinings_set_pace(struct joinings *joinings, struct pace pace) {
    double steps = 0, latencies_s = 0;
    joinings->pace = pace;
    joinings->session_s = 0;
    for (struct joining *own = joinings->classes; own < joinings->classes + joinings->count;
         own++) {
        joining_set_pace(own, pace);
        double own_steps = own->share * own->session_s / own->cycle_s;
        joinings->session_s += own->share * own->session_s;
        latencies_s += own_steps * own->latency_s;
        steps += own_steps;
    }
    joinings->latency_s = latencies_s / steps;
    joinings->cycle_s = joinings->session_s / steps;
}

int64_t joinings_live_up_to(const struct joinings *joinings, size_t last, int64_t count,
                            double shift) {
    double session_s = 0;
    for (size_t i = 0; i <= last; i++)
        session_s += joinings->classes[i].share * joinings->classes[i].session_s;
    return last + 1 == joinings->count
               ? count
               : min_i64((int64_t)((double)count * session_s / joinings->session_s + shift), count);
}

void joinings_fini(struct joinings *joinings) {
    for (size_t i = 0; i < joinings->count; i++)
        joining_fini(&joinings->classes[i]);
    free(joinings->classes);
}

static bool is_past(const struct join *join, uint32_t step) {
    return join->times[step].start_ns <= join->at_ns;
}

/* The prompt of a past step, with its reply if the step that reuses it goes on from there. */
static uint32_t reused_passage(const struct play *play, const struct step *step) {
    const struct passage *passages = play_scripts(play)->passages;
    uint32_t reused = play_step(play, step->reuses)->passage;
    for (uint32_t at = step->passage; play->answers && at && at != reused; at = passages[at].parent)
        if (passages[at].parent == reused && passages[at].kind == PASSAGE_REPLY &&
            passages[at].said.step == step->reuses &&
            !(passages[at].said.message &&
              scripts_message(play_scripts(play), &passages[at])->call_count))
            return at;
    return reused;
}

/* Returns the start of the last of the next `steps` steps. */
static int64_t hurry(const struct join *join, uint32_t step_count, uint32_t steps) {
    int64_t at_ns = join->at_ns;
    while (steps--) {
        int64_t next_ns = NEVER_NS;
        for (uint32_t i = 0; i < step_count; i++)
            if (join->times[i].start_ns > at_ns)
                next_ns = min_i64(next_ns, join->times[i].start_ns);
        at_ns = next_ns == NEVER_NS ? at_ns : next_ns;
    }
    return at_ns;
}

struct primer *join_primers(struct join *join, const struct play *play, uint32_t hurried_steps,
                            size_t *count) {
    uint32_t steps = play->script->step_count;
    bool plays_up = play->answers && steps <= MOST_STEPS_PLAYED_UP, goes_on = false;
    struct primer *primers = alloc_zeroed(steps, sizeof *primers); /* by step, at first */
    int64_t hurried_ns = hurry(join, steps, hurried_steps);
    for (uint32_t i = 0; i < steps; i++) {
        const struct step *step = play_step(play, i);
        if (is_past(join, i))
            continue;
        goes_on = true;
        if (step->reuses != NO_STEP && is_past(join, step->reuses))
            primers[step->reuses].cue = (struct cue){step->reuses, reused_passage(play, step)};
        if (join->times[i].start_ns <= hurried_ns)
            primers[i].cue = (struct cue){i, step->passage};
    }
    *count = 0;
    for (uint32_t i = 0; i < steps && goes_on; i++) {
        if (plays_up && is_past(join, i))
            primers[(*count)++] = (struct primer){{i, play_step(play, i)->passage}, true};
        else if (primers[i].cue.passage)
            primers[(*count)++] = primers[i];
    }
    join->at_ns = hurried_ns;
    return primers;
}
