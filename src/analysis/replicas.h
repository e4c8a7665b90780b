/* A point's figures for each of several URLs. */
#pragma once

#include "analysis/stats.h"
#include "analysis/throughput.h"

struct replica_figures {
    size_t index;
    int64_t ok, failed; /* of the measured requests */
    struct work work;
    struct stats ttft_ms, tpot_ms, e2e_ms;
};

struct replicas {
    struct replica_figures *items; /* none with one URL */
    size_t count;
};

struct replicas replicas_of(const struct point_recording *point, bool overloaded);
