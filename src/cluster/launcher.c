#include <stdlib.h>

#include "base/memory.h"
#include "cluster/cluster.h"

int cluster_launched_size(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *size = getenv(names[i]);
        if (size)
            return (int)strtol(size, NULL, 10);
    }
    return 1;
}
