/* Whether a server's queue grows without end, from how its requests waited.
 *
 * While requests queue, a server finishes them as fast as it can, and so shows its capacity. That
 * is compared with the rate on offer, and not with the arrivals that chance brought, so a few
 * dozen requests can tell a load of 120% from one of 80%. */
#pragma once

#include "recording/records.h"

enum { QUEUEING_BATCHES = 32 };

struct queueing_batch {
    double finished, waits_s, services_s; /* before and after the first output */
    double queued, queued_gaps_s;         /* a gap is the time since the finish before */
};

/* Zeroed, it is ready. */
struct queueing {
    struct queueing_batch batches[QUEUEING_BATCHES]; /* in the order of finishing */
    int doublings;                                   /* a batch holds 2 to this power */
    int64_t finished, last_done_ns;
    /* By class, since one may wait far longer than another with no queue at all. */
    struct least_wait {
        double in_all_s, per_token_s;
        bool is_known;
    } least_waits[MOST_CLASSES];
    bool is_streamed;
};

/* Takes requests in the order of finishing. */
void queueing_add(struct queueing *queueing, const struct request_record *request);

struct backlog_mark {
    int64_t at_ns, arrived, finished;
};

/* From counts alone, for a server that slows its streams down and lets none queue: whether the
 * backlog grew from each mark to the next. With an `offered_per_s` of 0, none is known. */
bool backlog_keeps_growing(const struct backlog_mark marks[3], double arrival_shape,
                           double offered_per_s);

struct queue_verdict {
    double capacity_per_s;  /* NaN if too few requests queued */
    double queued_share;    /* of the requests */
    bool is_over_capacity;  /* beyond chance, and the waits have grown and are still long */
    bool may_be_overloaded; /* the latest requests queued, and capacity may be below the offer */
    bool has_growing_waits; /* up to the point's last request, and no capacity rules out overload */
};

struct queue_verdict queueing_judge(const struct queueing *queueing, double offered_per_s);
/* Of a whole point at a rate or on a trace, by its waits or its counts. */
struct queue_verdict queue_verdict_of(const struct point_recording *point, double offered_per_s);
