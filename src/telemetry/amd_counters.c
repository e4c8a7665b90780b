#include "telemetry/amd_counters.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/memory.h"

enum { MOST_HANDLES = 256, AMDSMI_INIT_AMD_GPUS = 2 };

struct counter {
    char address[32];
    void *handle;   /* libamd_smi's name for the GPU */
    uint32_t index; /* librocm_smi64's */
};

/* The signatures in this file are from amdsmi.h and rocm_smi.h. Each returns 0 on success. */
struct amd_counters {
    uv_lib_t library;
    int (*shut_down)(void); /* set once the library has started */
    int (*energy_by_handle)(void *gpu, uint64_t *count, float *microjoules_each, uint64_t *at_ns);
    int (*energy_by_index)(uint32_t gpu, uint64_t *count, float *microjoules_each, uint64_t *at_ns);
    struct counter *items;
    size_t count;
};

#define FIND(symbol, function) (!uv_dlsym(&counters->library, symbol, (void **)&(function)))

static double joules_of(const struct amd_counters *counters, const struct counter *counter) {
    uint64_t count, at_ns;
    float microjoules_each;
    int code = counters->energy_by_handle
                   ? counters->energy_by_handle(counter->handle, &count, &microjoules_each, &at_ns)
                   : counters->energy_by_index(counter->index, &count, &microjoules_each, &at_ns);
    /* A GPU without a counter may succeed, with every bit set. */
    return code || count == UINT64_MAX ? NAN : (double)count * microjoules_each / 1e6;
}

static void add_if_counting(struct amd_counters *counters, struct counter counter,
                            uint64_t pci_id) {
    /* Bits 28 to 31 number the partitions, which share their GPU's counter. */
    snprintf(counter.address, sizeof counter.address,
             "%04" PRIx64 ":%02" PRIx64 ":%02" PRIx64 ".%" PRIx64, pci_id >> 32, pci_id >> 8 & 0xff,
             pci_id >> 3 & 0x1f, pci_id & 7);
    if (!isnan(joules_of(counters, &counter)))
        APPEND(counters->items, counters->count) = counter;
}

static void list_amd_smi(struct amd_counters *counters) {
    int (*sockets_of)(uint32_t *, void **);
    int (*gpus_of)(void *, uint32_t *, void **);
    int (*pci_id_of)(void *, uint64_t *);
    void *sockets[MOST_HANDLES], *gpus[MOST_HANDLES];
    uint32_t socket_count = MOST_HANDLES;
    if (!FIND("amdsmi_get_socket_handles", sockets_of) ||
        !FIND("amdsmi_get_processor_handles", gpus_of) ||
        !FIND("amdsmi_get_gpu_bdf_id", pci_id_of) ||
        !FIND("amdsmi_get_energy_count", counters->energy_by_handle) ||
        sockets_of(&socket_count, sockets))
        return;
    for (uint32_t socket = 0; socket < socket_count; socket++) {
        uint32_t gpu_count = MOST_HANDLES;
        uint64_t pci_id;
        if (gpus_of(sockets[socket], &gpu_count, gpus))
            continue;
        for (uint32_t i = 0; i < gpu_count; i++)
            if (!pci_id_of(gpus[i], &pci_id))
                add_if_counting(counters, (struct counter){.handle = gpus[i]}, pci_id);
    }
}

static void list_rocm_smi(struct amd_counters *counters) {
    int (*count_gpus)(uint32_t *);
    int (*pci_id_of)(uint32_t, uint64_t *);
    uint32_t gpu_count;
    uint64_t pci_id;
    if (!FIND("rsmi_num_monitor_devices", count_gpus) || !FIND("rsmi_dev_pci_id_get", pci_id_of) ||
        !FIND("rsmi_dev_energy_count_get", counters->energy_by_index) || count_gpus(&gpu_count))
        return;
    for (uint32_t index = 0; index < gpu_count; index++)
        if (!pci_id_of(index, &pci_id))
            add_if_counting(counters, (struct counter){.index = index}, pci_id);
}

/* The best first. */
static const struct library {
    const char *files[8];
    const char *init, *shut_down;
    uint64_t init_flags;
    void (*list)(struct amd_counters *counters);
} libraries[] = {
    {.files = {"libamd_smi.so", "libamd_smi.so.27", "libamd_smi.so.26", "libamd_smi.so.25",
               "libamd_smi.so.24", "/opt/rocm/lib/libamd_smi.so"},
     .init = "amdsmi_init",
     .shut_down = "amdsmi_shut_down",
     .init_flags = AMDSMI_INIT_AMD_GPUS,
     .list = list_amd_smi},
    {.files = {"librocm_smi64.so", "librocm_smi64.so.1", "librocm_smi64.so.7",
               "/opt/rocm/lib/librocm_smi64.so"},
     .init = "rsmi_init",
     .shut_down = "rsmi_shut_down",
     .list = list_rocm_smi},
};

static bool start(struct amd_counters *counters, const struct library *library) {
    for (const char *const *file = library->files; *file && uv_dlopen(*file, &counters->library);
         file++)
        uv_dlclose(&counters->library);
    int (*init)(uint64_t flags);
    return counters->library.handle && FIND(library->init, init) && !init(library->init_flags) &&
           FIND(library->shut_down, counters->shut_down);
}

struct amd_counters *amd_counters_open(void) {
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        struct amd_counters *counters = alloc_zeroed(1, sizeof *counters);
        if (start(counters, &libraries[i]))
            libraries[i].list(counters);
        if (counters->count)
            return counters;
        amd_counters_close(counters);
    }
    return NULL;
}

double amd_counters_joules(const struct amd_counters *counters, const char *address) {
    for (size_t i = 0; counters && i < counters->count; i++)
        if (!strcmp(counters->items[i].address, address))
            return joules_of(counters, &counters->items[i]);
    return NAN;
}

void amd_counters_close(struct amd_counters *counters) {
    if (!counters)
        return;
    if (counters->shut_down)
        counters->shut_down();
    uv_dlclose(&counters->library);
    free(counters->items);
    free(counters);
}
