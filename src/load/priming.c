#include "load/priming.h"

#include "base/memory.h"

enum { MOST_PROMPTS_PER_PREFIX = 8 };

void priming_init(struct priming *priming, int64_t groups, size_t replica_count, int64_t streams) {
    int64_t prefixes = groups * (int64_t)replica_count;
    *priming = (struct priming){.groups = groups,
                                .sent_by_replica = alloc_zeroed(replica_count, sizeof(int64_t)),
                                .unsent = prefixes,
                                .spare_prompts = MOST_PROMPTS_PER_PREFIX * prefixes + streams};
}

void priming_choose_group(struct priming *priming, struct request_spec *spec, size_t replica,
                          int64_t id) {
    if (!priming->unsent || !spec->is_warmup)
        return;
    if (priming->sent_by_replica[replica] < priming->groups) {
        spec->group = (uint32_t)priming->sent_by_replica[replica]++;
        priming->unsent--;
        priming->latest_id = id;
    } else if (!--priming->spare_prompts) {
        priming->unsent = 0;
    }
}

bool priming_is_done(const struct priming *priming, const struct flights *flights) {
    if (priming->unsent)
        return false;
    for (const struct flight *flight = TAILQ_FIRST(flights);
         flight && flight->id <= priming->latest_id; flight = TAILQ_NEXT(flight, place))
        if (!flight->first_ns && !flight->is_overdue)
            return false;
    return true;
}

void priming_fini(struct priming *priming) { free(priming->sent_by_replica); }
