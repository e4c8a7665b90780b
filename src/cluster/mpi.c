#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/cluster.h"

/* Poll without sleeping for this long, so that no sleep adds to the round trip of a ping. */
#define EAGER_NS (2 * NS_PER_MS)

bool cluster_join(struct cluster *cluster, struct error *err) {
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &cluster->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &cluster->size);
    if (cluster->size == 1) {
        MPI_Finalize();
        return fail(
            err,
            "this is one of %d ranks, but MPI sees no other; check srun's --mpi, or add --alone",
            cluster_launched_size());
    }
    const char *named = getenv("LLMDYNO_NODE");
    if (named)
        snprintf(cluster->node, sizeof cluster->node, "%s", named);
    else
        gethostname(cluster->node, sizeof cluster->node - 1);
    char(*nodes)[sizeof cluster->node] = alloc_zeroed((size_t)cluster->size, sizeof *nodes);
    MPI_Allgather(cluster->node, sizeof *nodes, MPI_CHAR, nodes, sizeof *nodes, MPI_CHAR,
                  MPI_COMM_WORLD);
    cluster->meters_its_node = cluster->rank;
    for (int rank = 0; rank < cluster->rank; rank++)
        cluster->meters_its_node &= strcmp(nodes[rank], cluster->node) != 0;
    free(nodes);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    return true;
}

/* One pause of a polling loop. MPI's blocking calls spin, ignore signals and have no timeout. */
static bool pause_for(int rank, int code, int64_t since_ns, struct waiter *waiter,
                      int64_t deadline_ns, struct error *err) {
    int64_t now_ns = clock_now_ns();
    if (code != MPI_SUCCESS || now_ns > deadline_ns)
        return fail_run(err, "rank %d was lost: it gave no answer in %s; look at its node", rank,
                        text_duration(now_ns - since_ns).text);
    if (now_ns - since_ns < EAGER_NS)
        sched_yield();
    else
        waiter_sleep_until(waiter, now_ns + NS_PER_MS);
    return !waiter->halted || fail_run(err, "stopped while waiting for rank %d", rank);
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it misses that MPI_Test ends a request */
static bool complete(MPI_Request *request, int rank, struct waiter *waiter, int64_t deadline_ns,
                     struct error *err) {
    int is_done = 0;
    for (int64_t since_ns = clock_now_ns();;) {
        int code = MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
        if (is_done && code == MPI_SUCCESS)
            return true;
        if (!pause_for(rank, code, since_ns, waiter, deadline_ns, err))
            return false;
    }
}

bool cluster_send(int to, struct span message, struct waiter *waiter, int64_t deadline_ns,
                  struct error *err) {
    MPI_Request request;
    int code = MPI_Isend(message.at, (int)message.len, MPI_CHAR, to, 0, MPI_COMM_WORLD, &request);
    return code == MPI_SUCCESS ? complete(&request, to, waiter, deadline_ns, err)
                               : pause_for(to, code, clock_now_ns(), waiter, 0, err);
}

bool cluster_receive(int from, struct buf *message, struct waiter *waiter, int64_t deadline_ns,
                     struct error *err) {
    MPI_Status status;
    int has_come = 0, size;
    for (int64_t since_ns = clock_now_ns();;) {
        int code = MPI_Iprobe(from, 0, MPI_COMM_WORLD, &has_come, &status);
        if (has_come)
            break;
        if (!pause_for(from, code, since_ns, waiter, deadline_ns, err))
            return false;
    }
    MPI_Get_count(&status, MPI_CHAR, &size);
    message->len = 0;
    MPI_Request request;
    MPI_Irecv(buf_reserve(message, (size_t)size), size, MPI_CHAR, from, 0, MPI_COMM_WORLD,
              &request);
    message->len = (size_t)size;
    return complete(&request, from, waiter, deadline_ns, err);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

void cluster_leave(void) { MPI_Finalize(); }

void cluster_abort(int status) { MPI_Abort(MPI_COMM_WORLD, status); }
