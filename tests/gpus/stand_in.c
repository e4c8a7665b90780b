/* Stands in for libnvidia-ml, libamd_smi and librocm_smi64. Each GPU draws 100 W. From the
 * monotonic time in the file $STAND_IN_SWITCH on, those in the mask $STAND_IN_BUSY draw 700 W. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "telemetry/nvml_api.h"

enum { NOT_SUPPORTED = 3, RESERVED_MIB = 512 };

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define DECLARE(field, symbol, older, result, parameters) result older parameters;
NVML_FUNCTIONS(DECLARE)

static char handles[64];

static unsigned setting(const char *name) {
    const char *value = getenv(name);
    return value ? (unsigned)strtoul(value, NULL, 0) : 0;
}

static unsigned index_of(nvml_handle gpu) { return (unsigned)((char *)gpu - handles); }

static int is_in(const char *mask, unsigned index) { return (int)(setting(mask) >> index & 1); }

static double number_in(const char *file_variable) {
    char text[64] = "";
    const char *path = getenv(file_variable);
    FILE *file = path ? fopen(path, "r") : NULL;
    if (file && !fgets(text, sizeof text, file))
        text[0] = '\0';
    if (file)
        fclose(file);
    return strtod(text, NULL);
}

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double busy_s(unsigned index) {
    double since_s = is_in("STAND_IN_BUSY", index) ? number_in("STAND_IN_SWITCH") : 0;
    return since_s > 0 ? now_s() - since_s : 0;
}

static double joules(unsigned index) { return 100 * now_s() + 600 * busy_s(index); }

nvml_code nvmlInit_v2(void) { return setting("STAND_IN_INIT_CODE"); }

nvml_code nvmlShutdown(void) { return NVML_OK; }

const char *nvmlErrorString(nvml_code code) {
    return code ? "Driver/library version mismatch" : "";
}

nvml_code nvmlDeviceGetCount_v2(unsigned *count) {
    *count = setting("STAND_IN_GPUS");
    return NVML_OK;
}

nvml_code nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml_handle *gpu) {
    *gpu = &handles[index];
    return NVML_OK;
}

nvml_code nvmlDeviceGetUUID(nvml_handle gpu, char *text, unsigned size) {
    snprintf(text, size, "GPU-%u%u%u%u-stand-in", index_of(gpu), index_of(gpu), index_of(gpu),
             index_of(gpu));
    return NVML_OK;
}

nvml_code nvmlDeviceGetName(nvml_handle gpu, char *text, unsigned size) {
    snprintf(text, size, "Stand-in %u", index_of(gpu));
    return NVML_OK;
}

nvml_code nvmlDeviceGetTotalEnergyConsumption(nvml_handle gpu, unsigned long long *millijoules) {
    *millijoules = (unsigned long long)(joules(index_of(gpu)) * 1e3);
    return setting("STAND_IN_NO_COUNTER") ? NOT_SUPPORTED : NVML_OK;
}

nvml_code nvmlDeviceGetPowerUsage(nvml_handle gpu, unsigned *milliwatts) {
    *milliwatts = busy_s(index_of(gpu)) > 0 ? 700000 : 100000;
    return NVML_OK;
}

nvml_code nvmlDeviceGetUtilizationRates(nvml_handle gpu, struct nvml_utilization *rates) {
    rates->gpu = busy_s(index_of(gpu)) > 0 || is_in("STAND_IN_OTHER_JOB", index_of(gpu)) ? 95 : 0;
    return NVML_OK;
}

nvml_code nvmlDeviceGetMemoryInfo(nvml_handle gpu, struct nvml_memory *memory) {
    memory->used = (1024ULL + RESERVED_MIB + index_of(gpu)) << 20;
    return NVML_OK;
}

nvml_code nvmlDeviceGetMemoryInfo_v2(nvml_handle gpu, struct nvml_memory_v2 *memory) {
    memory->reserved = (unsigned long long)RESERVED_MIB << 20;
    memory->used = (1024ULL + index_of(gpu)) << 20;
    return memory->version != NVML_MEMORY_V2 || setting("STAND_IN_OLD_DRIVER") ? NOT_SUPPORTED
                                                                               : NVML_OK;
}

nvml_code nvmlDeviceGetClockInfo(nvml_handle gpu, unsigned clock, unsigned *mhz) {
    *mhz = 1980 + index_of(gpu);
    return clock == NVML_SM_CLOCK ? NVML_OK : NOT_SUPPORTED;
}

nvml_code nvmlDeviceGetTemperature(nvml_handle gpu, unsigned sensor, unsigned *celsius) {
    *celsius = 60 + index_of(gpu);
    return sensor == NVML_GPU_SENSOR && setting("STAND_IN_OLD_DRIVER") ? NVML_OK : NOT_SUPPORTED;
}

nvml_code nvmlDeviceGetTemperatureV(nvml_handle gpu, struct nvml_temperature *sensor) {
    sensor->temperature = 60 + (int)index_of(gpu);
    return sensor->version != NVML_TEMPERATURE_V1 || sensor->sensorType != NVML_GPU_SENSOR ||
                   setting("STAND_IN_OLD_DRIVER")
               ? NOT_SUPPORTED
               : NVML_OK;
}

nvml_code nvmlDeviceGetCurrentClocksThrottleReasons(nvml_handle gpu, unsigned long long *bits) {
    *bits = busy_s(index_of(gpu)) > 0 ? setting("STAND_IN_THROTTLE") : 1;
    return NVML_OK;
}

nvml_code nvmlDeviceGetComputeRunningProcesses_v2(nvml_handle gpu, unsigned *count,
                                                  struct nvml_process *processes) {
    processes[0].pid = (unsigned)number_in("STAND_IN_PID_FILE");
    *count = (unsigned)is_in("STAND_IN_HOSTS", index_of(gpu));
    return NVML_OK;
}

int rsmi_init(uint64_t flags);
int rsmi_shut_down(void);
int rsmi_num_monitor_devices(uint32_t *count);
int rsmi_dev_pci_id_get(uint32_t index, uint64_t *id);
int rsmi_dev_energy_count_get(uint32_t index, uint64_t *count, float *microjoules_each,
                              uint64_t *at_ns);

int rsmi_init(uint64_t flags) { return (int)flags; }

int rsmi_shut_down(void) { return 0; }

int rsmi_num_monitor_devices(uint32_t *count) { return (int)nvmlDeviceGetCount_v2(count); }

/* The library's order is not the bus's: its GPU 0 is 0001:c2:00.0, and its GPU 1 is 0001:c1:00.0.
 */
int rsmi_dev_pci_id_get(uint32_t index, uint64_t *id) {
    *id = UINT64_C(1) << 32 | (0xc2 - index) << 8;
    return 0;
}

int rsmi_dev_energy_count_get(uint32_t index, uint64_t *count, float *microjoules_each,
                              uint64_t *at_ns) {
    *microjoules_each = 15.3F;
    *count = (uint64_t)(joules(1 - index) * 1e6 / *microjoules_each);
    *count = setting("STAND_IN_NO_COUNTER") ? UINT64_MAX : *count;
    *at_ns = 0;
    return 0;
}

int amdsmi_init(uint64_t flags);
int amdsmi_shut_down(void);
int amdsmi_get_socket_handles(uint32_t *count, void **sockets);
int amdsmi_get_processor_handles(void *socket, uint32_t *count, void **partitions);
int amdsmi_get_gpu_bdf_id(void *partition, uint64_t *id);
int amdsmi_get_energy_count(void *partition, uint64_t *count, float *microjoules_each,
                            uint64_t *at_ns);

/* A socket is a GPU. It has two partitions, and both give the whole GPU's counter. */
enum { PARTITIONS = 2, AMD_GPUS_ONLY = 2 };

int amdsmi_init(uint64_t flags) {
    return flags == AMD_GPUS_ONLY ? (int)setting("STAND_IN_INIT_CODE") : NOT_SUPPORTED;
}

int amdsmi_shut_down(void) { return 0; }

/* On the way in, `count` is the caller's room. */
static int give_handles(size_t first, uint32_t available, uint32_t *count, void **given) {
    *count = given && *count < available ? *count : available;
    for (uint32_t i = 0; given && i < *count; i++)
        given[i] = &handles[first + i];
    return 0;
}

int amdsmi_get_socket_handles(uint32_t *count, void **sockets) {
    return give_handles(0, setting("STAND_IN_GPUS"), count, sockets);
}

int amdsmi_get_processor_handles(void *socket, uint32_t *count, void **partitions) {
    return give_handles((size_t)index_of(socket) * PARTITIONS, PARTITIONS, count, partitions);
}

int amdsmi_get_gpu_bdf_id(void *partition, uint64_t *id) {
    int code = rsmi_dev_pci_id_get(index_of(partition) / PARTITIONS, id);
    *id |= (uint64_t)(index_of(partition) % PARTITIONS) << 28;
    return code;
}

int amdsmi_get_energy_count(void *partition, uint64_t *count, float *microjoules_each,
                            uint64_t *at_ns) {
    return rsmi_dev_energy_count_get(index_of(partition) / PARTITIONS, count, microjoules_each,
                                     at_ns);
}
