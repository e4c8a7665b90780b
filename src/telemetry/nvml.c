/* NVIDIA GPUs, through the driver's library. */
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/clock.h"
#include "base/memory.h"
#include "telemetry/nvml_api.h"
#include "telemetry/source.h"

enum { MOST_PROCESSES = 1024 };

struct gpu {
    nvml_handle handle;
    int index;
    char uuid[NVML_TEXT_BYTES], model[NVML_TEXT_BYTES];
    struct sample sample;
    int64_t state_read_ns;
};

struct nvml {
    uv_lib_t library;
    bool initialised;
    /* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define FIELD(field, symbol, older, result, parameters) result(*field) parameters;
    NVML_FUNCTIONS(FIELD)
#undef FIELD
    struct gpu *gpus;
    size_t gpu_count;
};

/* An older driver lacks some functions. */
#define WORKS(function, ...) (nvml->function && nvml->function(__VA_ARGS__) == NVML_OK)

static void close_nvml(void *state) {
    struct nvml *nvml = state;
    if (nvml->initialised && nvml->shut_down)
        nvml->shut_down();
    uv_dlclose(&nvml->library);
    free(nvml->gpus);
    free(nvml);
}

static void find_function(uv_lib_t *library, const char *symbol, const char *older,
                          void **function) {
    if (uv_dlsym(library, symbol, function))
        uv_dlsym(library, older, function);
}

static bool start(struct nvml *nvml, struct error *err) {
    if (uv_dlopen("libnvidia-ml.so.1", &nvml->library))
        return fail(err, "no NVIDIA driver: libnvidia-ml.so.1 cannot be loaded");
#define FIND(field, symbol, older, result, parameters) \
    find_function(&nvml->library, #symbol, #older, (void **)&nvml->field);
    NVML_FUNCTIONS(FIND)
#undef FIND
    if (!nvml->init)
        return fail(err, "libnvidia-ml.so.1 lacks nvmlInit_v2");
    nvml_code code = nvml->init();
    nvml->initialised = code == NVML_OK;
    return nvml->initialised ||
           fail(err, "NVML would not start: %s (code %u)",
                nvml->describe ? nvml->describe(code) : "no reason given", code);
}

static bool find_gpus(struct nvml *nvml, struct error *err) {
    unsigned count = 0;
    bool is_counted = WORKS(count, &count);
    /* The count includes GPUs that this container or job may not open. */
    for (unsigned i = 0; is_counted && i < count; i++) {
        struct gpu gpu = {.index = (int)i};
        if (!WORKS(handle, i, &gpu.handle) || !WORKS(uuid, gpu.handle, gpu.uuid, sizeof gpu.uuid))
            continue;
        if (!WORKS(model, gpu.handle, gpu.model, sizeof gpu.model))
            gpu.model[0] = '\0';
        APPEND(nvml->gpus, nvml->gpu_count) = gpu;
    }
    return nvml->gpu_count || fail(err, "NVML shows no GPU");
}

static void *open_nvml(const char *address, struct error *err) {
    (void)address;
    struct nvml *nvml = alloc_zeroed(1, sizeof *nvml);
    if (start(nvml, err) && find_gpus(nvml, err))
        return nvml;
    close_nvml(nvml);
    return NULL;
}

/* Version 1 of the call counts the driver's reserved memory as used, which nvidia-smi does not. */
static double used_memory_mib(const struct nvml *nvml, nvml_handle gpu) {
    struct nvml_memory_v2 memory = {.version = NVML_MEMORY_V2};
    struct nvml_memory with_reserved;
    if (WORKS(memory_v2, gpu, &memory))
        return (double)memory.used / (1 << 20);
    return WORKS(memory, gpu, &with_reserved) ? (double)with_reserved.used / (1 << 20) : NAN;
}

static double temperature_c(const struct nvml *nvml, nvml_handle gpu) {
    struct nvml_temperature sensor = {NVML_TEMPERATURE_V1, .sensorType = NVML_GPU_SENSOR};
    unsigned celsius;
    if (WORKS(temperature_v1, gpu, &sensor))
        return sensor.temperature;
    return WORKS(temperature_c, gpu, NVML_GPU_SENSOR, &celsius) ? (double)celsius : NAN;
}

static void read_state(const struct nvml *nvml, nvml_handle gpu, double *values) {
    struct nvml_utilization utilization;
    unsigned number;
    unsigned long long bits;
    values[READING_UTILIZATION_PERCENT] =
        WORKS(utilization, gpu, &utilization) ? (double)utilization.gpu : NAN;
    values[READING_MEMORY_MIB] = used_memory_mib(nvml, gpu);
    values[READING_CLOCK_MHZ] =
        WORKS(clock_mhz, gpu, NVML_SM_CLOCK, &number) ? (double)number : NAN;
    values[READING_TEMPERATURE_C] = temperature_c(nvml, gpu);
    values[READING_THROTTLE_BITS] =
        WORKS(throttle_bits, gpu, &bits) ? (double)(bits & UINT32_MAX) : NAN;
}

static bool read_nvml(void *state, struct meter *meter, struct error *err) {
    struct nvml *nvml = state;
    bool metered = false;
    for (struct gpu *gpu = nvml->gpus; gpu < nvml->gpus + nvml->gpu_count; gpu++) {
        double *values = gpu->sample.values;
        unsigned long long energy_mj;
        unsigned power_mw;
        values[READING_ENERGY_J] =
            WORKS(energy_mj, gpu->handle, &energy_mj) ? (double)energy_mj / 1e3 : NAN;
        gpu->sample.at_ns = clock_now_ns();
        values[READING_POWER_W] = WORKS(power_mw, gpu->handle, &power_mw) ? power_mw / 1e3 : NAN;
        if (gpu->sample.at_ns - gpu->state_read_ns >= STATE_EVERY_NS) {
            read_state(nvml, gpu->handle, values);
            gpu->state_read_ns = gpu->sample.at_ns;
        }
        metered |= sample_has_meter(&gpu->sample);
    }
    for (const struct gpu *gpu = nvml->gpus; metered && gpu < nvml->gpus + nvml->gpu_count; gpu++)
        meter_record(meter,
                     &(struct device_name){gpu->uuid, "nvml", gpu->model, .index = gpu->index},
                     &gpu->sample);
    return metered ||
           fail(err, "NVML gives neither power nor energy for any GPU, as in a vGPU guest");
}

static bool hosts_any(void *state, const char *uuid, const pid_t *pids, size_t pid_count) {
    const struct nvml *nvml = state;
    const struct gpu *gpu = nvml->gpus;
    while (strcmp(gpu->uuid, uuid) != 0)
        gpu++;
    struct nvml_process processes[MOST_PROCESSES];
    unsigned count = MOST_PROCESSES;
    if (!WORKS(processes, gpu->handle, &count, processes))
        return false;
    for (unsigned i = 0; i < count; i++)
        for (size_t j = 0; j < pid_count; j++)
            if (processes[i].pid == (unsigned)pids[j])
                return true;
    return false;
}

const struct power_source nvml_source = {.name = "nvml",
                                         .open = open_nvml,
                                         .read = read_nvml,
                                         .hosts_any = hosts_any,
                                         .close = close_nvml};
