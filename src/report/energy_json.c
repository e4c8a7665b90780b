#include "report/energy_json.h"

#include "analysis/stats.h"
#include "base/json.h"
#include "store/devices_json.h"

static json_t *share_to_json(const struct device_share *share, double seconds) {
    const struct device_energy *energy = &share->energy;
    json_t *json = device_identity_to_json(share->name);
    json_object_update_new(
        json, OBJECT_OF({"joules", number_to_json(energy->joules)},
                        {"mean_w", number_to_json(energy->joules / seconds)},
                        {"peak_w", number_to_json(energy->peak_w)},
                        {"method", json_string(energy->from_counter ? "counter" : "power")},
                        {"counter_joules", number_to_json(energy->counter_joules)},
                        {"power_joules", number_to_json(energy->power_joules)},
                        {"coverage", number_to_json(energy->coverage)},
                        {"utilization_percent", number_to_json(energy->utilization_percent)},
                        {"peak_memory_mib", number_to_json(energy->peak_memory_mib)},
                        {"sm_clock_mhz", number_to_json(energy->clock_mhz)},
                        {"peak_temperature_c", number_to_json(energy->peak_temperature_c)},
                        {"power_capped_share", number_to_json(energy->power_capped_share)},
                        {"throttled_share", number_to_json(energy->slowed_share)}));
    return json;
}

json_t *energy_to_json(const struct energy *energy, const struct work *work) {
    if (!energy_is_known(energy))
        return json_null();
    struct joules_per per =
        energy_per(energy, work ? work : &(struct work){NAN, NAN, NAN, NAN, NAN});
    json_t *devices = json_array();
    for (size_t i = 0; i < energy->device_count; i++)
        json_array_append_new(devices, share_to_json(&energy->devices[i], energy->seconds));
    return OBJECT_OF(
        {"joules", number_to_json(energy->joules)}, {"seconds", number_to_json(energy->seconds)},
        {"mean_w", number_to_json(energy_mean_w(energy))},
        {"peak_w", number_to_json(energy->peak_w)},
        {"joules_per_output_token", number_to_json(per.output_token)},
        {"joules_per_total_token", number_to_json(per.total_token)},
        {"joules_per_request", number_to_json(per.request)},
        {"idle_w", number_to_json(energy->idle_w)},
        {"joules_above_idle", number_to_json(energy_above_idle_j(energy))},
        {"joules_above_idle_per_output_token", number_to_json(per.output_token_above_idle)},
        {"uncertain", text_to_json(energy->doubt)}, {"simulated", json_boolean(energy->simulated)},
        {"devices", devices});
}

json_t *energies_to_json(const struct energy *energies, const struct work *work) {
    const struct energy *gpus = &energies[GPUS];
    return OBJECT_OF({"energy", energy_to_json(gpus, work)},
                     {"energy_reason", text_to_json(energy_is_known(gpus) ? NULL : gpus->doubt)},
                     {"cpu_energy", energy_to_json(&energies[CPUS], work)});
}
