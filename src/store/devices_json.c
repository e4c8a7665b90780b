#include "store/devices_json.h"

#include "base/json.h"

json_t *device_identity_to_json(struct device_name name) {
    return OBJECT_OF({"uuid", text_to_json(name.uuid)},
                     {"index", name.index < 0 ? json_null() : json_integer(name.index)},
                     {"model", text_to_json(name.model)}, {"host", text_to_json(name.host)},
                     {"source", text_to_json(name.source)});
}

struct device_name device_identity_from_json(const json_t *json) {
    double index = json_number_at(json, "index");
    return (struct device_name){json_text_or(json, "uuid", ""), json_text_or(json, "source", ""),
                                json_text_at(json, "model"), json_text_at(json, "host"),
                                index >= 0 && index < 1e6 ? (int)index : -1};
}

json_t *devices_to_json(const struct devices *devices, const char *chosen_by) {
    json_t *list = json_array();
    for (const struct device *device = devices->items; device < devices->items + devices->count;
         device++) {
        json_t *json = device_identity_to_json(device_name_of(device));
        json_object_update_new(
            json, OBJECT_OF({"charged",
                             json_boolean(device->charged || device_is_from(device, SOURCE_CPU))},
                            {"idle_w", number_to_json(device->idle_w)}));
        json_array_append_new(list, json);
    }
    return OBJECT_OF({"devices", list}, {"chosen_by", text_to_json(chosen_by)});
}
