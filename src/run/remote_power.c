#include "run/remote_power.h"

#include "base/json.h"
#include "store/devices_json.h"

json_t *remote_power_give(struct power *power, const char *node) {
    struct devices *devices = power_lock(power);
    json_t *given = json_array();
    for (struct device *device = devices->items; device < devices->items + devices->count;
         device++) {
        json_t *json = device_identity_to_json(device_name_of(device)), *samples = json_array();
        for (; device->saved_count < device->sample_count; device->saved_count++) {
            const struct sample *sample = &device->samples[device->saved_count];
            json_array_append_new(samples, json_integer(sample->at_ns));
            for (enum reading reading = 0; reading < READING_COUNT; reading++)
                json_array_append_new(samples, number_to_json(sample->values[reading]));
        }
        json_object_update_new(json, OBJECT_OF({"host", text_to_json(node)}, {"samples", samples}));
        /* Every node has a package 0. */
        if (device_kind_of(device) == CPUS)
            json_object_set_new(
                json, "uuid",
                json_sprintf("%s:%s", json_text_at(json, "host"), json_text_at(json, "uuid")));
        json_array_append_new(given, json);
    }
    devices_forget(devices, clock_now_ns());
    power_unlock(power);
    return given;
}

void remote_power_take(struct power *power, const json_t *given, int64_t offset_ns) {
    struct devices *devices = power_lock(power);
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *json = json_array_get(given, i), *samples = json_at(json, "samples");
        struct device_name name = device_identity_from_json(json);
        struct device *device = devices_get(devices, &name);
        for (size_t at = 0; at < json_array_size(samples) && !device->meter;
             at += 1 + READING_COUNT) {
            struct sample sample = {.at_ns = json_integer_value(json_array_get(samples, at)) -
                                             offset_ns};
            for (enum reading reading = 0; reading < READING_COUNT; reading++) {
                const json_t *value = json_array_get(samples, at + 1 + reading);
                sample.values[reading] = json_is_number(value) ? json_number_value(value) : NAN;
            }
            sample = sample_as_saved(sample);
            if (!device->sample_count ||
                sample.at_ns > device->samples[device->sample_count - 1].at_ns)
                device_add_sample(device, &sample);
        }
    }
    power_unlock(power);
}
