/* The GPUs of one node, through dcgm-exporter's metrics page. */
#include "base/memory.h"
#include "base/text.h"
#include "telemetry/page.h"
#include "telemetry/prometheus.h"
#include "telemetry/source.h"

/* DCGM marks a value that it lacks with a number at the top of its type's range. */
static const double blank_from = 2147483632, blank_counter_from = 1.4e14;

enum { MOST_GPUS = 4096 };

static const struct field {
    const char *name;
    enum reading reading;
    double scale;
} fields[] = {
    {"DCGM_FI_DEV_POWER_USAGE", READING_POWER_W, 1},
    {"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", READING_ENERGY_J, 1e-3},
    {"DCGM_FI_DEV_GPU_UTIL", READING_UTILIZATION_PERCENT, 1},
    {"DCGM_FI_DEV_FB_USED", READING_MEMORY_MIB, 1},
    {"DCGM_FI_DEV_SM_CLOCK", READING_CLOCK_MHZ, 1},
    {"DCGM_FI_DEV_GPU_TEMP", READING_TEMPERATURE_C, 1},
    {"DCGM_FI_DEV_CLOCKS_EVENT_REASONS", READING_THROTTLE_BITS, 1},
    {"DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", READING_THROTTLE_BITS, 1},
};

struct gpu {
    char uuid[160], model[96], host[96];
    int index;
    bool simulated, seen_before;
    struct sample sample, previous;
};

struct dcgm {
    struct page page;
    struct gpu *gpus;
    size_t count;
};

static void close_dcgm(void *state) {
    struct dcgm *dcgm = state;
    page_close(&dcgm->page);
    free(dcgm->gpus);
    free(dcgm);
}

static void *open_dcgm(const char *address, struct error *err) {
    struct dcgm *dcgm = alloc_zeroed(1, sizeof *dcgm);
    if (page_open(&dcgm->page, &(struct endpoint_settings){.url = address}, err))
        return dcgm;
    close_dcgm(dcgm);
    return NULL;
}

/* Cleaned whole, since a secret that was cut to fit would no longer be recognised. */
static bool read_label(const struct series *series, const char *name, char *text, size_t size) {
    enum { MARK_BYTES = 8 }; /* for a last character and the mark of a cut */
    struct buf whole = {0}, clean = {0};
    bool found = prometheus_label(series, name, buf_reserve(&whole, series->labels.len),
                                  series->labels.len + 1);
    text_add_clean(&clean, span_of(whole.at), size - MARK_BYTES);
    snprintf(text, size, "%s", buf_text(&clean));
    buf_fini(&whole);
    buf_fini(&clean);
    return found;
}

/* Under MIG, each slice's rows repeat its parent's UUID and power, and so land on one GPU. */
static struct gpu *gpu_of(struct dcgm *dcgm, const struct series *series) {
    char uuid[sizeof dcgm->gpus->uuid], index[16], flag[8];
    if (!read_label(series, "UUID", uuid, sizeof uuid)) {
        read_label(series, "gpu", index, sizeof index);
        snprintf(uuid, sizeof uuid, "%.120s/%s", dcgm->page.endpoint.url.authority, index);
    }
    for (size_t i = 0; i < dcgm->count; i++)
        if (!strcmp(dcgm->gpus[i].uuid, uuid))
            return &dcgm->gpus[i];
    if (dcgm->count == MOST_GPUS)
        return NULL;
    struct gpu *gpu = &APPEND(dcgm->gpus, dcgm->count);
    *gpu = (struct gpu){.sample = sample_with_nothing(0), .index = -1};
    memcpy(gpu->uuid, uuid, sizeof uuid);
    if (prometheus_label(series, "gpu", index, sizeof index))
        gpu->index = (int)strtol(index, NULL, 10);
    read_label(series, "modelName", gpu->model, sizeof gpu->model);
    if (!read_label(series, "hostname", gpu->host, sizeof gpu->host))
        read_label(series, "Hostname", gpu->host, sizeof gpu->host);
    gpu->simulated = prometheus_label(series, "simulated", flag, sizeof flag);
    return gpu;
}

static void take_series(struct dcgm *dcgm, const struct series *series) {
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        if (!span_is(series->name, field->name))
            continue;
        struct gpu *gpu = gpu_of(dcgm, series);
        bool is_counter = field->reading == READING_ENERGY_J;
        bool known = is_counter ? series->value > 0 && series->value < blank_counter_from
                                : series->value >= 0 && series->value < blank_from;
        if (gpu && known)
            gpu->sample.values[field->reading] = series->value * field->scale;
    }
}

/* The page repeats its last collection, which may be half a minute old. So only a change dates a
 * reading, and the first page's power and energy have no date at all. */
static void record_if_fresh(struct gpu *gpu, struct meter *meter, int64_t at_ns) {
    struct sample sample = gpu->sample;
    double *values = sample.values;
    const double *before = gpu->previous.values;
    bool is_repeat =
        values[READING_ENERGY_J] == before[READING_ENERGY_J] &&
        (values[READING_POWER_W] == before[READING_POWER_W] || isnan(values[READING_POWER_W]));
    bool has_meter = sample_has_meter(&sample);
    if (has_meter)
        gpu->previous = sample;
    sample.at_ns = at_ns;
    if (!gpu->seen_before && !gpu->simulated)
        values[READING_POWER_W] = values[READING_ENERGY_J] = NAN;
    const char *source = gpu->simulated ? SOURCE_SIMULATED : SOURCE_RELAYED;
    if (!is_repeat)
        meter_record(meter,
                     &(struct device_name){gpu->uuid, source, gpu->model, gpu->host, gpu->index},
                     &sample);
    gpu->seen_before |= has_meter;
}

static bool read_dcgm(void *state, struct meter *meter, struct error *err) {
    struct dcgm *dcgm = state;
    struct span text;
    int64_t at_ns;
    if (!page_fetch(&dcgm->page, &text, &at_ns, err))
        return false;
    for (size_t i = 0; i < dcgm->count; i++)
        dcgm->gpus[i].sample = sample_with_nothing(0);
    for (struct series series; prometheus_next(&text, &series);)
        take_series(dcgm, &series);
    bool metered = false;
    for (size_t i = 0; i < dcgm->count; i++)
        metered |= sample_has_meter(&dcgm->gpus[i].sample);
    for (size_t i = 0; metered && i < dcgm->count; i++)
        record_if_fresh(&dcgm->gpus[i], meter, at_ns);
    return metered || fail(err, "%s has neither %s nor %s", dcgm->page.shown_url, fields[0].name,
                           fields[1].name);
}

const struct power_source dcgm_source = {SOURCE_RELAYED, open_dcgm, read_dcgm, NULL, close_dcgm};
