/* The ranks of one run. alone.c and mpi.c each implement this, and a build links one of them. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/waiter.h"

struct cluster {
    int rank, size;
    bool meters_its_node; /* this is the first rank on its node, and rank 0 is elsewhere */
    char node[256];
};

/* How many ranks the launcher that started this process says there are; 1 without one. */
int cluster_launched_size(void);

/* Call it only if the launcher started several ranks. */
bool cluster_join(struct cluster *cluster, struct error *err);
/* Each waits until `deadline_ns` at most, and fails if the waiter halts. */
bool cluster_send(int to, struct span message, struct waiter *waiter, int64_t deadline_ns,
                  struct error *err);
bool cluster_receive(int from, struct buf *message, struct waiter *waiter, int64_t deadline_ns,
                     struct error *err);
void cluster_leave(void);
/* Ends every rank. */
void cluster_abort(int status);
