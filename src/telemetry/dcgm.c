/* The GPUs on a dcgm-exporter's metrics endpoint. */
#include "base/memory.h"
#include "base/text.h"
#include "telemetry/metrics_endpoint.h"
#include "telemetry/prometheus.h"
#include "telemetry/source.h"

enum { MOST_GPUS = 4096, MOST_SLICES = 16 };

/* DCGM marks a value that it lacks with a number at the top of its type's range. In our units,
 * every such mark is above these, even if the exporter converted it. */
static const double most_believable[READING_COUNT] = {
    [READING_POWER_W] = IMPOSSIBLE_W,    [READING_ENERGY_J] = 1.4e11,
    [READING_UTILIZATION_PERCENT] = 100, [READING_MEMORY_MIB] = 1e8,
    [READING_CLOCK_MHZ] = 1e5,           [READING_TEMPERATURE_C] = 1e3,
    [READING_THROTTLE_BITS] = INT32_MAX,
};
/* The 32-bit marks need their own test, since they are believable as bytes, hertz or joules. */
static const double first_blank_32 = 0x7ffffff0, last_blank_32 = 0x7ffffff3;

/* For each reading, the name up to dcgm-exporter 4.8 comes first, and wins if both are there. */
static const struct field {
    const char *name;
    enum reading reading;
    double scale;
} fields[] = {
    {"DCGM_FI_DEV_POWER_USAGE", READING_POWER_W, 1},
    {"DCGM_FI_DEV_BOARD_POWER_WATTS", READING_POWER_W, 1},
    {"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", READING_ENERGY_J, 1e-3},
    {"DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL", READING_ENERGY_J, 1},
    {"DCGM_FI_DEV_GPU_UTIL", READING_UTILIZATION_PERCENT, 1},
    {"DCGM_FI_DEV_GPU_UTIL_RATIO", READING_UTILIZATION_PERCENT, 100},
    {"DCGM_FI_DEV_FB_USED", READING_MEMORY_MIB, 1},
    {"DCGM_FI_DEV_FB_USED_BYTES", READING_MEMORY_MIB, 1.0 / (1 << 20)},
    {"DCGM_FI_DEV_SM_CLOCK", READING_CLOCK_MHZ, 1},
    {"DCGM_FI_DEV_SM_CLOCK_HERTZ", READING_CLOCK_MHZ, 1e-6},
    {"DCGM_FI_DEV_GPU_TEMP", READING_TEMPERATURE_C, 1},
    {"DCGM_FI_DEV_GPU_TEMP_CELSIUS", READING_TEMPERATURE_C, 1},
    {"DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", READING_THROTTLE_BITS, 1},
    {"DCGM_FI_DEV_CLOCKS_EVENT_REASONS", READING_THROTTLE_BITS, 1},
};

/* What one scrape says of a GPU. */
struct collection {
    struct sample sample;
    const struct field *from[READING_COUNT];
    struct slice {
        long id;
        double memory_mib;
    } slices[MOST_SLICES];
    size_t slice_count;
};

struct gpu_name {
    char uuid[160], host[96];
    int index;
};

struct gpu {
    struct gpu_name name;
    char model[96];
    bool simulated, seen_before;
    struct collection now;
    struct sample previous;
};

struct dcgm {
    struct metrics_endpoint metrics;
    struct gpu *gpus;
    size_t count;
    bool ratio_is_percent; /* DCGM 4.6 gives a percentage under the name GPU_UTIL_RATIO */
};

static void close_dcgm(void *state) {
    struct dcgm *dcgm = state;
    metrics_endpoint_close(&dcgm->metrics);
    free(dcgm->gpus);
    free(dcgm);
}

static void *open_dcgm(const char *address, struct error *err) {
    struct dcgm *dcgm = alloc_zeroed(1, sizeof *dcgm);
    if (metrics_endpoint_open(&dcgm->metrics, &(struct endpoint_settings){.url = address}, err))
        return dcgm;
    close_dcgm(dcgm);
    return NULL;
}

/* The label is masked before it is cut to fit, since half a secret would not be recognised. */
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

static struct gpu_name name_in(const struct series *series) {
    /* The exporter's own labels, then those that Prometheus adds when it gathers several nodes. */
    static const char *const host_labels[] = {"hostname", "Hostname", "node", "instance"};
    struct gpu_name name = {.index = -1};
    char index[16];
    read_label(series, "UUID", name.uuid, sizeof name.uuid);
    if (span_starts(span_of(name.uuid), "MIG-")) /* a slice has no meter of its own */
        name.uuid[0] = '\0';
    for (size_t i = 0; i < COUNT_OF(host_labels) && !*name.host; i++)
        read_label(series, host_labels[i], name.host, sizeof name.host);
    if (prometheus_label(series, "gpu", index, sizeof index))
        name.index = (int)strtol(index, NULL, 10);
    return name;
}

static bool is_same_gpu(const struct gpu_name *a, const struct gpu_name *b) {
    return *a->uuid && *b->uuid ? !strcmp(a->uuid, b->uuid)
                                : a->index == b->index && !strcmp(a->host, b->host);
}

/* Each MIG slice's rows, and each pod's, repeat their GPU's labels, and so land on one GPU. */
static struct gpu *gpu_of(struct dcgm *dcgm, const struct series *series) {
    struct gpu_name name = name_in(series);
    for (size_t i = 0; i < dcgm->count; i++)
        if (is_same_gpu(&dcgm->gpus[i].name, &name))
            return &dcgm->gpus[i];
    if (dcgm->count == MOST_GPUS)
        return NULL;
    struct gpu *gpu = &APPEND(dcgm->gpus, dcgm->count);
    *gpu = (struct gpu){name, .now.sample = sample_with_nothing(0)};
    char flag[8];
    read_label(series, "modelName", gpu->model, sizeof gpu->model);
    gpu->simulated = prometheus_label(series, "simulated", flag, sizeof flag);
    return gpu;
}

/* In our unit, or NaN for a blank. */
static double value_of(struct dcgm *dcgm, const struct field *field, double raw) {
    bool is_ratio = field->reading == READING_UTILIZATION_PERCENT && field->scale > 1;
    dcgm->ratio_is_percent |= is_ratio && raw >= 2 && raw <= 100;
    double value = is_ratio && dcgm->ratio_is_percent ? raw : raw * field->scale;
    bool is_blank = value < 0 || value > most_believable[field->reading] ||
                    (raw >= first_blank_32 && raw <= last_blank_32) ||
                    (field->reading == READING_ENERGY_J && value == 0);
    return is_blank ? NAN : value;
}

static void note_slice_memory(struct collection *now, long id, double memory_mib) {
    size_t at = 0;
    while (at < now->slice_count && now->slices[at].id != id)
        at++;
    if (at == MOST_SLICES)
        return;
    now->slice_count += at == now->slice_count;
    now->slices[at] = (struct slice){id, fmax(now->slices[at].memory_mib, memory_mib)};
    double total_mib = 0, *whole_mib = &now->sample.values[READING_MEMORY_MIB];
    for (size_t i = 0; i < now->slice_count; i++)
        total_mib += now->slices[i].memory_mib;
    *whole_mib = fmax(*whole_mib, total_mib);
}

/* A pod's row has the whole GPU's value or its share of it, so the largest is the GPU's. */
static void note_value(struct collection *now, const struct field *field, double value) {
    const struct field **from = &now->from[field->reading];
    double *kept = &now->sample.values[field->reading];
    if (*from && *from < field)
        return;
    *kept = *from == field ? fmax(*kept, value) : value;
    *from = field;
}

static bool take_series(struct dcgm *dcgm, const struct series *series, struct error *err) {
    const struct field *field = fields;
    while (!span_is(series->name, field->name))
        if (++field == fields + COUNT_OF(fields))
            return true;
    struct gpu *gpu = gpu_of(dcgm, series);
    enum reading reading = field->reading;
    double value = value_of(dcgm, field, series->value);
    if (!gpu || isnan(value))
        return true;
    char slice[16], pod[2];
    prometheus_label(series, "GPU_I_ID", slice, sizeof slice);
    if (!*gpu->name.uuid && reading_is_meter(reading) && gpu->now.from[reading] == field &&
        (value != gpu->now.sample.values[reading] ||
         !(*slice || prometheus_label(series, "pod", pod, sizeof pod) ||
           prometheus_label(series, "pod_name", pod, sizeof pod))))
        return fail(err,
                    "%s has several %s rows that no UUID, hostname or gpu label tells apart; keep "
                    "the UUID label, or name each node's exporter",
                    dcgm->metrics.shown_url, field->name);
    /* Only memory is counted by the slice. Some versions give every slice a utilisation of 0. */
    if (*slice && reading == READING_MEMORY_MIB)
        note_slice_memory(&gpu->now, strtol(slice, NULL, 10), value);
    else if (!*slice || reading != READING_UTILIZATION_PERCENT || value > 0)
        note_value(&gpu->now, field, value);
    return true;
}

static void record(const struct dcgm *dcgm, const struct gpu *gpu, struct meter *meter,
                   const struct sample *sample) {
    const struct gpu_name *name = &gpu->name;
    char place[256];
    snprintf(place, sizeof place, "%.120s/%s%s%d", dcgm->metrics.endpoint.url.authority, name->host,
             *name->host ? ":" : "", name->index);
    meter_record(meter,
                 &(struct device_name){*name->uuid ? name->uuid : place,
                                       gpu->simulated ? SOURCE_SIMULATED : SOURCE_RELAYED,
                                       gpu->model, name->host, name->index},
                 sample);
}

/* The exporter repeats its last collection, which may be half a minute old. So a reading's time is
 * known only when its value changes, and the first power and energy are dropped. */
static void record_if_fresh(const struct dcgm *dcgm, struct gpu *gpu, struct meter *meter,
                            int64_t at_ns) {
    struct sample sample = gpu->now.sample;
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
    if (!is_repeat)
        record(dcgm, gpu, meter, &sample);
    gpu->seen_before |= has_meter;
}

static bool read_dcgm(void *state, struct meter *meter, struct error *err) {
    struct dcgm *dcgm = state;
    struct span text;
    int64_t at_ns;
    if (!metrics_endpoint_fetch(&dcgm->metrics, &text, &at_ns, err))
        return false;
    for (size_t i = 0; i < dcgm->count; i++)
        dcgm->gpus[i].now = (struct collection){.sample = sample_with_nothing(0)};
    for (struct series series; prometheus_next(&text, &series);)
        if (!take_series(dcgm, &series, err))
            return false;
    bool metered = false;
    for (size_t i = 0; i < dcgm->count; i++)
        metered |= sample_has_meter(&dcgm->gpus[i].now.sample);
    for (size_t i = 0; metered && i < dcgm->count; i++)
        record_if_fresh(dcgm, &dcgm->gpus[i], meter, at_ns);
    return metered || fail(err, "%s has neither power (%s or %s) nor energy (%s or %s)",
                           dcgm->metrics.shown_url, fields[0].name, fields[1].name, fields[2].name,
                           fields[3].name);
}

const struct power_source dcgm_source = {
    .name = SOURCE_RELAYED, .open = open_dcgm, .read = read_dcgm, .close = close_dcgm};
