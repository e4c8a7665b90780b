#include "recording/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/sorted.h"

const char *reading_name(enum reading reading) {
#define READING_NAME(code, name) name,
    static const char *const names[] = {READINGS(READING_NAME)};
#undef READING_NAME
    return names[reading];
}

struct sample sample_with_nothing(int64_t at_ns) {
    struct sample sample = {.at_ns = at_ns};
    for (int i = 0; i < READING_COUNT; i++)
        sample.values[i] = NAN;
    return sample;
}

static char *copy_if_any(const char *text) { return text && *text ? copy_text(text) : NULL; }

struct device *devices_get(struct devices *devices, const struct device_name *name) {
    for (size_t i = 0; i < devices->count; i++)
        if (!strcmp(devices->items[i].uuid, name->uuid))
            return &devices->items[i];
    APPEND(devices->items, devices->count) = (struct device){.uuid = copy_text(name->uuid),
                                                             .source = copy_text(name->source),
                                                             .model = copy_if_any(name->model),
                                                             .host = copy_if_any(name->host),
                                                             .index = name->index,
                                                             .idle_w = NAN,
                                                             .idle_percent = NAN};
    return &devices->items[devices->count - 1];
}

void device_add_sample(struct device *device, const struct sample *sample) {
    if (device->sample_count == device->sample_room) {
        device->sample_room = 2 * device->sample_room + 64;
        device->samples = resize(device->samples, device->sample_room, sizeof *sample);
    }
    struct sample *kept = &device->samples[device->sample_count++];
    *kept = *sample;
    if (kept->values[READING_POWER_W] > IMPOSSIBLE_W)
        kept->values[READING_POWER_W] = NAN;
}

size_t device_sample_from(const struct device *device, int64_t at_ns) {
    return COUNT_BELOW(device->samples, device->sample_count, at_ns, at_ns);
}

struct device_name device_name_of(const struct device *device) {
    return (struct device_name){device->uuid, device->source, device->model, device->host,
                                device->index};
}

bool device_is_from(const struct device *device, const char *source) {
    return !strcmp(device->source, source);
}

struct device_label device_label(const struct device *device) {
    struct device_label label;
    if (device->index < 0)
        snprintf(label.text, sizeof label.text, "%s", device->uuid);
    else
        snprintf(label.text, sizeof label.text, "GPU %d%s%s", device->index,
                 device->host ? " on " : "", device->host ? device->host : "");
    return label;
}

struct devices devices_copy(const struct devices *devices, bool only_unsaved, int64_t until_ns) {
    struct devices copies = {0};
    for (const struct device *device = devices->items; device < devices->items + devices->count;
         device++) {
        struct device_name name = device_name_of(device);
        struct device *copy = devices_get(&copies, &name);
        copy->charged = device->charged;
        copy->idle_w = device->idle_w;
        copy->idle_percent = device->idle_percent;
        size_t end = device_sample_from(device, until_ns);
        for (size_t i = only_unsaved ? device->saved_count : 0; i < end; i++)
            device_add_sample(copy, &device->samples[i]);
    }
    return copies;
}

void devices_forget(struct devices *devices, int64_t before_ns) {
    for (struct device *device = devices->items; device < devices->items + devices->count;
         device++) {
        size_t old = device_sample_from(device, before_ns);
        old = old < device->saved_count ? old : device->saved_count;
        if (!old)
            continue;
        device->sample_count -= old;
        device->saved_count -= old;
        memmove(device->samples, device->samples + old,
                device->sample_count * sizeof(struct sample));
    }
}

void devices_fini(struct devices *devices) {
    for (size_t i = 0; i < devices->count; i++) {
        struct device *device = &devices->items[i];
        free(device->uuid);
        free(device->source);
        free(device->model);
        free(device->host);
        free(device->samples);
    }
    free(devices->items);
    *devices = (struct devices){0};
}

struct sample sample_as_saved(struct sample sample) {
    sample.at_ns -= sample.at_ns % 1000;
    for (enum reading reading = 0; reading < READING_COUNT; reading++) {
        double scale = reading_decimals(reading) ? 1e3 : 1;
        sample.values[reading] = round(sample.values[reading] * scale) / scale;
    }
    return sample;
}
