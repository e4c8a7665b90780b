/* Compiles only if our declarations agree with NVIDIA's nvml.h. */
#if __has_include(<nvml.h>)
#define NVML_NO_UNVERSIONED_FUNC_DEFS /* shows the older versions too */
#include <assert.h>
#include <nvml.h>
#include <stddef.h>

#include "recording/devices.h"

#define NVML_TYPE(ours, theirs) theirs
#include "telemetry/nvml_api.h"

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define HAS_TYPE(symbol, result, parameters) \
    _Generic(&symbol, result(*) parameters : 1, default : 0)
#define CHECK_FUNCTION(field, symbol, older, result, parameters)                               \
    static_assert(HAS_TYPE(symbol, result, parameters) && HAS_TYPE(older, result, parameters), \
                  #symbol);
/* NOLINTEND(bugprone-macro-parentheses) */
NVML_FUNCTIONS(CHECK_FUNCTION)

#define CHECK_MEMBER(ours, theirs, member)                                              \
    static_assert(sizeof(struct ours) == sizeof(theirs) &&                              \
                      offsetof(struct ours, member) == offsetof(theirs, member) &&      \
                      __builtin_types_compatible_p(__typeof__((struct ours){0}.member), \
                                                   __typeof__((theirs){0}.member)),     \
                  #member)
CHECK_MEMBER(nvml_utilization, nvmlUtilization_t, gpu);
CHECK_MEMBER(nvml_utilization, nvmlUtilization_t, memory);
CHECK_MEMBER(nvml_memory, nvmlMemory_t, total);
CHECK_MEMBER(nvml_memory, nvmlMemory_t, free);
CHECK_MEMBER(nvml_memory, nvmlMemory_t, used);
CHECK_MEMBER(nvml_memory_v2, nvmlMemory_v2_t, version);
CHECK_MEMBER(nvml_memory_v2, nvmlMemory_v2_t, total);
CHECK_MEMBER(nvml_memory_v2, nvmlMemory_v2_t, reserved);
CHECK_MEMBER(nvml_memory_v2, nvmlMemory_v2_t, free);
CHECK_MEMBER(nvml_memory_v2, nvmlMemory_v2_t, used);
CHECK_MEMBER(nvml_temperature, nvmlTemperature_v1_t, version);
CHECK_MEMBER(nvml_temperature, nvmlTemperature_v1_t, sensorType);
CHECK_MEMBER(nvml_temperature, nvmlTemperature_v1_t, temperature);
CHECK_MEMBER(nvml_process, nvmlProcessInfo_t, pid);
CHECK_MEMBER(nvml_process, nvmlProcessInfo_t, usedGpuMemory);
CHECK_MEMBER(nvml_process, nvmlProcessInfo_t, gpuInstanceId);
CHECK_MEMBER(nvml_process, nvmlProcessInfo_t, computeInstanceId);

#define CHECK_EQUAL(ours, theirs) static_assert((long long)(ours) == (long long)(theirs), #theirs)
CHECK_EQUAL(sizeof(unsigned), sizeof(nvmlReturn_t));
CHECK_EQUAL(sizeof(unsigned), sizeof(nvmlClockType_t));
CHECK_EQUAL(sizeof(unsigned), sizeof(nvmlTemperatureSensors_t));
CHECK_EQUAL(sizeof(void *), sizeof(nvmlDevice_t)); /* NOLINT(bugprone-sizeof-expression) */
CHECK_EQUAL(NVML_OK, NVML_SUCCESS);
CHECK_EQUAL(NVML_MEMORY_V2, nvmlMemory_v2);
CHECK_EQUAL(NVML_TEMPERATURE_V1, nvmlTemperature_v1);
CHECK_EQUAL(NVML_SM_CLOCK, NVML_CLOCK_SM);
CHECK_EQUAL(NVML_GPU_SENSOR, NVML_TEMPERATURE_GPU);
CHECK_EQUAL(NVML_TEXT_BYTES, NVML_DEVICE_UUID_V2_BUFFER_SIZE);
CHECK_EQUAL(NVML_TEXT_BYTES, NVML_DEVICE_NAME_V2_BUFFER_SIZE);
CHECK_EQUAL(THROTTLE_POWER_CAP, nvmlClocksEventReasonSwPowerCap);
CHECK_EQUAL(THROTTLE_HARDWARE, nvmlClocksThrottleReasonHwSlowdown);
CHECK_EQUAL(THROTTLE_SOFTWARE_THERMAL, nvmlClocksEventReasonSwThermalSlowdown);
CHECK_EQUAL(THROTTLE_HARDWARE_THERMAL, nvmlClocksThrottleReasonHwThermalSlowdown);
CHECK_EQUAL(THROTTLE_POWER_BRAKE, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
#elif !defined(__clang_analyzer__)
#error nvml.h is not on the include path
#endif
