/* The part of NVIDIA's management library that we call, declared here so that no SDK is needed to
 * build. tests/gpus/check_nvml_api.c holds every line of it against the real nvml.h. */
#pragma once

enum {
    NVML_OK = 0,
    NVML_SM_CLOCK = 1,
    NVML_GPU_SENSOR = 0,
    NVML_TEXT_BYTES = 96,
};

struct nvml_utilization {
    unsigned gpu, memory;
};

struct nvml_memory {
    unsigned long long total, free, used;
};

struct nvml_memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

struct nvml_temperature {
    unsigned version, sensorType;
    int temperature;
};

/* What the caller puts in a struct's `version`. */
#define NVML_VERSION_OF(type, number) ((unsigned)sizeof(struct type) | (number) << 24)
#define NVML_MEMORY_V2 NVML_VERSION_OF(nvml_memory_v2, 2U)
#define NVML_TEMPERATURE_V1 NVML_VERSION_OF(nvml_temperature, 1U)

struct nvml_process {
    unsigned pid;
    unsigned long long usedGpuMemory;
    unsigned gpuInstanceId, computeInstanceId;
};

#ifndef NVML_TYPE
typedef unsigned nvml_code;
typedef void *nvml_handle;
#define NVML_TYPE(ours, theirs) ours
#endif

#define NVML_CODE NVML_TYPE(nvml_code, nvmlReturn_t)
#define NVML_GPU NVML_TYPE(nvml_handle, nvmlDevice_t)

/* X(field, symbol, an older symbol with the same signature, result, parameters). The versioned
 * names matter: the bare ones are older functions. */
#define NVML_FUNCTIONS(X)                                                                          \
    X(init, nvmlInit_v2, nvmlInit_v2, NVML_CODE, (void))                                           \
    X(shut_down, nvmlShutdown, nvmlShutdown, NVML_CODE, (void))                                    \
    X(describe, nvmlErrorString, nvmlErrorString, const char *, (NVML_CODE))                       \
    X(count, nvmlDeviceGetCount_v2, nvmlDeviceGetCount_v2, NVML_CODE, (unsigned *))                \
    X(handle, nvmlDeviceGetHandleByIndex_v2, nvmlDeviceGetHandleByIndex_v2, NVML_CODE,             \
      (unsigned, NVML_GPU *))                                                                      \
    X(uuid, nvmlDeviceGetUUID, nvmlDeviceGetUUID, NVML_CODE, (NVML_GPU, char *, unsigned))         \
    X(model, nvmlDeviceGetName, nvmlDeviceGetName, NVML_CODE, (NVML_GPU, char *, unsigned))        \
    X(energy_mj, nvmlDeviceGetTotalEnergyConsumption, nvmlDeviceGetTotalEnergyConsumption,         \
      NVML_CODE, (NVML_GPU, unsigned long long *))                                                 \
    X(power_mw, nvmlDeviceGetPowerUsage, nvmlDeviceGetPowerUsage, NVML_CODE,                       \
      (NVML_GPU, unsigned *))                                                                      \
    X(utilization, nvmlDeviceGetUtilizationRates, nvmlDeviceGetUtilizationRates, NVML_CODE,        \
      (NVML_GPU, NVML_TYPE(struct nvml_utilization, nvmlUtilization_t) *))                         \
    X(memory, nvmlDeviceGetMemoryInfo, nvmlDeviceGetMemoryInfo, NVML_CODE,                         \
      (NVML_GPU, NVML_TYPE(struct nvml_memory, nvmlMemory_t) *))                                   \
    X(memory_v2, nvmlDeviceGetMemoryInfo_v2, nvmlDeviceGetMemoryInfo_v2, NVML_CODE,                \
      (NVML_GPU, NVML_TYPE(struct nvml_memory_v2, nvmlMemory_v2_t) *))                             \
    X(clock_mhz, nvmlDeviceGetClockInfo, nvmlDeviceGetClockInfo, NVML_CODE,                        \
      (NVML_GPU, NVML_TYPE(unsigned, nvmlClockType_t), unsigned *))                                \
    X(temperature_c, nvmlDeviceGetTemperature, nvmlDeviceGetTemperature, NVML_CODE,                \
      (NVML_GPU, NVML_TYPE(unsigned, nvmlTemperatureSensors_t), unsigned *))                       \
    X(temperature_v1, nvmlDeviceGetTemperatureV, nvmlDeviceGetTemperatureV, NVML_CODE,             \
      (NVML_GPU, NVML_TYPE(struct nvml_temperature, nvmlTemperature_v1_t) *))                      \
    X(throttle_bits, nvmlDeviceGetCurrentClocksEventReasons,                                       \
      nvmlDeviceGetCurrentClocksThrottleReasons, NVML_CODE, (NVML_GPU, unsigned long long *))      \
    X(processes, nvmlDeviceGetComputeRunningProcesses_v3, nvmlDeviceGetComputeRunningProcesses_v2, \
      NVML_CODE, (NVML_GPU, unsigned *, NVML_TYPE(struct nvml_process, nvmlProcessInfo_t) *))
