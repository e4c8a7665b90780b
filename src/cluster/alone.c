/* The build without MPI. It never joins, so the rest is never reached. */
#include <stdlib.h>

#include "cluster/cluster.h"

bool cluster_join(struct cluster *cluster, struct error *err) {
    (void)cluster;
    return fail(
        err,
        "this is one of %d ranks, but this llmdyno has no MPI, so each would load the server by "
        "itself; use the one from ./dev mpi, or add --alone if only this rank runs it",
        cluster_launched_size());
}

bool cluster_send(int to, struct span message, struct waiter *waiter, int64_t deadline_ns,
                  struct error *err) {
    (void)to, (void)message, (void)waiter, (void)deadline_ns, (void)err;
    abort();
}

bool cluster_receive(int from, struct buf *message, struct waiter *waiter, int64_t deadline_ns,
                     struct error *err) {
    (void)from, (void)message, (void)waiter, (void)deadline_ns, (void)err;
    abort();
}

void cluster_leave(void) { abort(); }

void cluster_abort(int status) {
    (void)status;
    abort();
}
