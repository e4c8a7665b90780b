#include "analysis/ranking.h"

#include <stdlib.h>

static void add_entry(struct ranking *ranking, const struct configuration *configuration,
                      const struct point_spec *spec, const struct repeats *load) {
    bool is_search = result_is_search(configuration->result);
    size_t place = 0;
    while (place < ranking->load_count && !is_search &&
           strcmp(ranking->loads[place].spec->label, spec->label) != 0)
        place++;
    if (place == ranking->load_count)
        APPEND(ranking->loads, ranking->load_count) =
            (struct load_ranking){spec, .is_search = is_search};
    struct load_ranking *at_load = &ranking->loads[place];
    APPEND(at_load->entries, at_load->count) =
        (struct ranking_entry){.configuration = configuration, .load = load};
}

static int compare_loads(const void *one, const void *other) {
    const struct load_ranking *a = one, *b = other;
    return (a->spec->load > b->spec->load) - (a->spec->load < b->spec->load);
}

static void judge_loads(struct ranking *ranking) {
    size_t shared = 0;
    for (size_t i = 0; i < ranking->load_count; i++)
        shared += ranking->loads[i].count > 1;
    if (ranking->load_count)
        qsort(ranking->loads, ranking->load_count, sizeof *ranking->loads, compare_loads);
    for (size_t i = 0; i < ranking->load_count; i++)
        load_ranking_judge(&ranking->loads[i], shared);
}

const struct ranking_entry *load_ranking_entry(const struct load_ranking *at_load,
                                               const struct configuration *configuration) {
    for (size_t i = 0; i < at_load->count; i++)
        if (at_load->entries[i].configuration == configuration)
            return &at_load->entries[i];
    return NULL;
}

/* A sweep stops at its own knee, so another configuration may go on to more than `winner` reached.
 */
static bool goes_further(const struct ranking *ranking, const struct load_ranking *at_load,
                         const struct configuration *winner) {
    for (size_t i = 0; i < ranking->load_count; i++) {
        const struct load_ranking *other = &ranking->loads[i];
        const struct ranking_entry *own = load_ranking_entry(other, winner);
        if (own && own->standing < STANDING_SHORT &&
            (load_ranking_prefers_more(at_load) ? own->value >= at_load->entries->value
                                                : other > at_load))
            return false;
    }
    return true;
}

static bool contradicts(const struct ranking *ranking, const struct load_ranking *at_load,
                        const struct configuration *winner) {
    const struct ranking_entry *own = load_ranking_entry(at_load, winner);
    if (at_load->entries->standing > STANDING_TIES)
        return false;
    return own ? own->standing > STANDING_TIES : goes_further(ranking, at_load, winner);
}

static void conclude(struct ranking *ranking) {
    const struct load_ranking *end = ranking->loads + ranking->load_count;
    for (const struct load_ranking *at_load = ranking->loads; at_load < end; at_load++)
        if (at_load->count > 1 && at_load->outcome >= ranking->outcome) {
            ranking->outcome = at_load->outcome;
            ranking->deciding = at_load;
        }
    if (ranking->outcome != RANKING_WON)
        return;
    for (const struct load_ranking *at_load = ranking->loads; at_load < end; at_load++)
        if (contradicts(ranking, at_load, ranking->deciding->entries->configuration)) {
            ranking->outcome = RANKING_SPLIT;
            ranking->exception = at_load;
        }
}

/* One that did less work than the others is taken to do so wherever that could not be checked. */
static bool did_less_work(const struct ranking *ranking, const struct configuration *configuration,
                          const struct repeats *load) {
    bool did_elsewhere = false;
    for (size_t i = 0; i < ranking->load_count; i++) {
        const struct ranking_entry *entry = load_ranking_entry(&ranking->loads[i], configuration);
        if (!entry || !entry->load || ranking->loads[i].count < 2)
            continue;
        if (entry->load == load)
            return entry->standing == STANDING_UNRANKED;
        did_elsewhere |= entry->standing == STANDING_UNRANKED && !load_flaw(entry->load);
    }
    return did_elsewhere;
}

/* A search may measure a load again, to be sure. Its luckier step must not stand for it. */
static bool is_superseded(const struct curve *curve, const struct repeats *load) {
    const struct summary *own = load->points[0];
    for (size_t i = 0; i < curve->load_count; i++) {
        const struct summary *other = curve->loads[i].points[0];
        if (other > own && other->spec.load == own->spec.load)
            return true;
    }
    return false;
}

static bool counts_for_frontier(const struct ranking *ranking,
                                const struct configuration *configuration,
                                const struct repeats *load) {
    if (did_less_work(ranking, configuration, load) || is_superseded(configuration->curve, load))
        return false;
    const struct point_rules *rules = &configuration->result->rules;
    return !configuration->flaw && !load_flaw(load) && !repeats_are_overloaded(load) &&
           !(slo_is_set(&rules->slo) && repeats_verdict(load, rules) == SLO_MISSED);
}

struct ranking ranking_of(const struct configuration *configurations, size_t count) {
    struct ranking ranking = {0};
    for (const struct configuration *configuration = configurations;
         configuration < configurations + count; configuration++) {
        const struct curve *curve = configuration->curve;
        if (result_is_search(configuration->result))
            add_entry(&ranking, configuration, &curve->loads->points[0]->spec,
                      curve->choice == CHOICE_HELD ? curve->headline : NULL);
        else
            for (size_t i = 0; i < curve->load_count; i++)
                add_entry(&ranking, configuration, &curve->loads[i].points[0]->spec,
                          &curve->loads[i]);
    }
    judge_loads(&ranking);
    conclude(&ranking);
    for (size_t owner = 0; owner < count; owner++)
        for (size_t i = 0; i < configurations[owner].curve->load_count; i++)
            if (counts_for_frontier(&ranking, &configurations[owner],
                                    &configurations[owner].curve->loads[i]))
                frontier_add(&ranking.frontier, owner, &configurations[owner].curve->loads[i]);
    frontier_settle(&ranking.frontier);
    return ranking;
}

void ranking_fini(struct ranking *ranking) {
    for (size_t i = 0; i < ranking->load_count; i++)
        free(ranking->loads[i].entries);
    free(ranking->loads);
    free(ranking->frontier.points);
}
