/* AMD GPUs: the driver's hwmon files, and the SMI library's energy counter where it is installed.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <uv.h>

#include "base/clock.h"
#include "base/memory.h"
#include "telemetry/source.h"
#include "telemetry/sysfs.h"

struct card {
    char *hwmon, *device;
    char address[32], uuid[48], model[96];
    int64_t smi_index; /* -1 if the library does not know it */
    struct sample sample;
    int64_t state_read_ns;
};

/* From rocm_smi.h. Each returns 0 on success. */
struct smi {
    uv_lib_t library;
    int (*init)(uint64_t flags);
    int (*shut_down)(void);
    int (*count)(uint32_t *count);
    int (*pci_id)(uint32_t index, uint64_t *id);
    int (*energy)(uint32_t index, uint64_t *count, float *microjoules_each, uint64_t *timestamp_ns);
    bool started;
};

struct amd {
    struct card *cards;
    size_t count;
    struct smi smi;
};

static void close_amd(void *state) {
    struct amd *amd = state;
    if (amd->smi.started)
        amd->smi.shut_down();
    uv_dlclose(&amd->smi.library);
    for (size_t i = 0; i < amd->count; i++) {
        free(amd->cards[i].hwmon);
        free(amd->cards[i].device);
    }
    free(amd->cards);
    free(amd);
}

static void consider_card(struct amd *amd, const char *hwmon) {
    char text[32], *above = format_text("%s/../..", hwmon);
    struct card card = {
        .device = realpath(above, NULL), .smi_index = -1, .sample = sample_with_nothing(0)};
    free(above);
    if (!card.device || !sysfs_text(hwmon, "name", text, sizeof text) ||
        strcmp(text, "amdgpu") != 0) {
        free(card.device);
        return;
    }
    card.hwmon = copy_text(hwmon);
    snprintf(card.address, sizeof card.address, "%s", strrchr(card.device, '/') + 1);
    bool has_id = sysfs_text(card.device, "unique_id", text, sizeof text);
    snprintf(card.uuid, sizeof card.uuid, "GPU-%s", has_id ? text : card.address);
    sysfs_text(card.device, "product_name", card.model, sizeof card.model);
    APPEND(amd->cards, amd->count) = card;
}

static int by_address(const void *left, const void *right) {
    return strcmp(((const struct card *)left)->address, ((const struct card *)right)->address);
}

static bool start_smi(struct smi *smi) {
    static const char *const names[] = {"librocm_smi64.so", "librocm_smi64.so.1",
                                        "librocm_smi64.so.7", "/opt/rocm/lib/librocm_smi64.so"};
    for (size_t i = 0; i < COUNT_OF(names) && uv_dlopen(names[i], &smi->library); i++)
        uv_dlclose(&smi->library);
    uv_lib_t *library = &smi->library;
    smi->started = library->handle && !uv_dlsym(library, "rsmi_init", (void **)&smi->init) &&
                   !uv_dlsym(library, "rsmi_shut_down", (void **)&smi->shut_down) &&
                   !uv_dlsym(library, "rsmi_num_monitor_devices", (void **)&smi->count) &&
                   !uv_dlsym(library, "rsmi_dev_pci_id_get", (void **)&smi->pci_id) &&
                   !uv_dlsym(library, "rsmi_dev_energy_count_get", (void **)&smi->energy) &&
                   !smi->init(0);
    return smi->started;
}

static void match_smi_devices(struct amd *amd) {
    uint32_t count = 0;
    if (amd->smi.count(&count))
        return;
    for (uint32_t index = 0; index < count; index++) {
        uint64_t id;
        if (amd->smi.pci_id(index, &id))
            continue;
        char address[32];
        snprintf(address, sizeof address, "%04" PRIx64 ":%02" PRIx64 ":%02" PRIx64 ".%" PRIx64,
                 id >> 32, id >> 8 & 0xff, id >> 3 & 0x1f, id & 7);
        for (size_t i = 0; i < amd->count; i++)
            if (amd->cards[i].smi_index < 0 && !strcmp(amd->cards[i].address, address))
                amd->cards[i].smi_index = index;
    }
}

static void *open_amd(const char *address, struct error *err) {
    (void)address;
    struct amd *amd = alloc_zeroed(1, sizeof *amd);
    glob_t found = sysfs_find("class/drm/card*[0-9]/device/hwmon/hwmon*");
    for (size_t i = 0; i < found.gl_pathc; i++)
        consider_card(amd, found.gl_pathv[i]);
    globfree(&found);
    if (!amd->count) {
        error_set(err, ERROR_INPUT, "no AMD GPU: the amdgpu driver shows no sensors");
        close_amd(amd);
        return NULL;
    }
    qsort(amd->cards, amd->count, sizeof *amd->cards, by_address);
    if (start_smi(&amd->smi))
        match_smi_devices(amd);
    return amd;
}

static double first_known(const char *folder, const char *name, const char *other) {
    double value = sysfs_number(folder, name);
    return isnan(value) ? sysfs_number(folder, other) : value;
}

static void read_card(const struct smi *smi, struct card *card) {
    double *values = card->sample.values;
    uint64_t count, timestamp_ns;
    float microjoules_each;
    bool counted = card->smi_index >= 0 && !smi->energy((uint32_t)card->smi_index, &count,
                                                        &microjoules_each, &timestamp_ns);
    card->sample.at_ns = clock_now_ns();
    values[READING_ENERGY_J] = counted ? (double)count * microjoules_each / 1e6 : NAN;
    values[READING_POWER_W] = first_known(card->hwmon, "power1_input", "power1_average") / 1e6;
    if (card->sample.at_ns - card->state_read_ns < STATE_EVERY_NS)
        return;
    card->state_read_ns = card->sample.at_ns;
    values[READING_UTILIZATION_PERCENT] = sysfs_number(card->device, "gpu_busy_percent");
    values[READING_MEMORY_MIB] = sysfs_number(card->device, "mem_info_vram_used") / (1 << 20);
    values[READING_CLOCK_MHZ] = sysfs_number(card->hwmon, "freq1_input") / 1e6;
    values[READING_TEMPERATURE_C] = first_known(card->hwmon, "temp2_input", "temp1_input") / 1e3;
}

static bool read_amd(void *state, struct meter *meter, struct error *err) {
    struct amd *amd = state;
    bool metered = false;
    for (struct card *card = amd->cards; card < amd->cards + amd->count; card++) {
        read_card(&amd->smi, card);
        metered |= sample_has_meter(&card->sample);
    }
    for (size_t i = 0; metered && i < amd->count; i++) {
        const struct card *card = &amd->cards[i];
        meter_record(meter, &(struct device_name){card->uuid, "amd", card->model, NULL, (int)i},
                     &card->sample);
    }
    return metered ||
           fail(err, "the amdgpu driver gives no power for any GPU, as in a virtual machine");
}

const struct power_source amd_source = {"amd", open_amd, read_amd, NULL, close_amd};
