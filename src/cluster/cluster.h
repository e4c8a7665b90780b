/* The machines of one run. alone.c and mpi.c each give these functions, and a build links one. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/waiter.h"

struct cluster {
    int rank, size;
    bool meters_its_node; /* it is the first rank there, and the node is not rank 0's */
    char node[256];
};

/* How many ranks the launcher that started this process says there are; 1 without one. */
int cluster_launched_size(void);

/* Only if there are several. */
bool cluster_join(struct cluster *cluster, struct error *err);
/* Each waits until `deadline_ns` at most, and fails if the waiter halts. */
bool cluster_send(int to, struct span message, struct waiter *waiter, int64_t deadline_ns,
                  struct error *err);
bool cluster_receive(int from, struct buf *message, struct waiter *waiter, int64_t deadline_ns,
                     struct error *err);
void cluster_leave(void);
/* Ends every rank. */
void cluster_abort(int status);
