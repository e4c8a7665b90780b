/* AMD GPUs: the driver's hwmon files, and the energy counter where a library gives it. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "telemetry/amd_counters.h"
#include "telemetry/source.h"
#include "telemetry/sysfs.h"

struct card {
    char *hwmon, *device;
    char address[32], unique_id[32], uuid[112], model[96];
    struct sample sample;
    int64_t state_read_ns;
};

struct amd {
    struct card *cards;
    size_t count;
    struct amd_counters *counters;
};

static void close_amd(void *state) {
    struct amd *amd = state;
    amd_counters_close(amd->counters);
    for (size_t i = 0; i < amd->count; i++) {
        free(amd->cards[i].hwmon);
        free(amd->cards[i].device);
    }
    free(amd->cards);
    free(amd);
}

static void consider_card(struct amd *amd, const char *hwmon) {
    char text[32], *above = format_text("%s/../..", hwmon);
    struct card card = {.device = realpath(above, NULL), .sample = sample_with_nothing(0)};
    free(above);
    if (!card.device || !sysfs_text(hwmon, "name", text, sizeof text) ||
        strcmp(text, "amdgpu") != 0) {
        free(card.device);
        return;
    }
    card.hwmon = copy_text(hwmon);
    snprintf(card.address, sizeof card.address, "%s", strrchr(card.device, '/') + 1);
    sysfs_text(card.device, "unique_id", card.unique_id, sizeof card.unique_id);
    sysfs_text(card.device, "product_name", card.model, sizeof card.model);
    APPEND(amd->cards, amd->count) = card;
}

static int by_address(const void *left, const void *right) {
    return strcmp(((const struct card *)left)->address, ((const struct card *)right)->address);
}

/* The UUID must be unique across nodes, which share PCI addresses, or two GPUs would be merged. */
static void give_uuid(const struct amd *amd, struct card *card) {
    size_t holders = 0;
    for (size_t i = 0; i < amd->count; i++)
        holders += strcmp(amd->cards[i].unique_id, card->unique_id) ? 0 : 1;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    if (holders == 1 && card->unique_id[strspn(card->unique_id, "0")])
        snprintf(card->uuid, sizeof card->uuid, "GPU-%s", card->unique_id);
    else
        snprintf(card->uuid, sizeof card->uuid, "GPU-%s@%s", card->address, host);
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
    for (size_t i = 0; i < amd->count; i++)
        give_uuid(amd, &amd->cards[i]);
    amd->counters = amd_counters_open();
    return amd;
}

static double first_known(const char *folder, const char *name, const char *other) {
    double value = sysfs_number(folder, name);
    return isnan(value) ? sysfs_number(folder, other) : value;
}

static void read_card(const struct amd_counters *counters, struct card *card) {
    double *values = card->sample.values;
    values[READING_ENERGY_J] = amd_counters_joules(counters, card->address);
    card->sample.at_ns = clock_now_ns();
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
        read_card(amd->counters, card);
        metered |= sample_has_meter(&card->sample);
    }
    for (size_t i = 0; metered && i < amd->count; i++) {
        const struct card *card = &amd->cards[i];
        meter_record(meter, &(struct device_name){card->uuid, "amd", card->model, .index = (int)i},
                     &card->sample);
    }
    return metered ||
           fail(err, "the amdgpu driver gives no power for any GPU, as in a virtual machine");
}

const struct power_source amd_source = {
    .name = "amd", .open = open_amd, .read = read_amd, .close = close_amd};
