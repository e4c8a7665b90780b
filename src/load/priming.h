/* Sends each shared prefix to each replica during the warm-up, so that the window finds the prefix
 * cache as a long run would. */
#pragma once

#include "load/flight.h"
#include "workload/generator.h"

/* Zeroed, it has nothing to do. */
struct priming {
    int64_t groups;
    int64_t *sent_by_replica; /* prefixes */
    int64_t unsent;           /* of all replicas */
    int64_t spare_prompts;    /* a replica that hangs gets no requests, and is not waited for */
    int64_t latest_id;        /* of a request that brought a prefix */
};

void priming_init(struct priming *priming, int64_t groups, size_t replica_count, int64_t streams);
/* Gives a new prompt a prefix that its replica has not had, if there is one. */
void priming_choose_group(struct priming *priming, struct request_spec *spec, size_t replica,
                          int64_t id);
/* Whether every prefix has been sent and prefilled. */
bool priming_is_done(const struct priming *priming, const struct flights *flights);
void priming_fini(struct priming *priming);
