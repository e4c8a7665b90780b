#include "run/host.h"

#include <ctype.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <uv.h>

#include "base/files.h"
#include "base/json.h"

/* Only the first processor's entry: reading all of a large machine's takes tens of milliseconds. */
static json_t *processor_name(void) {
    struct buf info = {0};
    json_t *name = json_null();
    files_read("/proc/cpuinfo", 0, 1024, &info);
    for (struct span rest = buf_span(&info), line, key; span_split(&rest, "\n", &line);) {
        span_split(&line, ":", &key);
        if (line.at && span_is(span_trim(key), "model name") && json_is_null(name))
            name = json_stringn_nocheck(span_trim(line).at, span_trim(line).len);
    }
    buf_fini(&info);
    return name;
}

json_t *host_to_json(void) {
    struct utsname system;
    uname(&system);
    return OBJECT_OF({"name", text_to_json(system.nodename)},
                     {"kernel", text_to_json(system.release)},
                     {"architecture", text_to_json(system.machine)}, {"cpu", processor_name()},
                     {"cores", json_integer(sysconf(_SC_NPROCESSORS_ONLN))},
                     {"memory_bytes", json_integer((json_int_t)uv_get_total_memory())});
}

static const char *gpu_model(const json_t *devices) {
    const char *model = NULL;
    for (size_t i = json_array_size(devices); i--;) {
        const json_t *device = json_array_get(devices, i);
        if (!json_is_text(json_at(device, "source"), SOURCE_CPU) &&
            (!model || json_is_true(json_at(device, "charged"))))
            model = json_text_or(device, "model", model);
    }
    return model && *model ? model : NULL;
}

/* From "NVIDIA H100 80GB HBM3", "H100"; from "NVIDIA GeForce RTX 4090", "RTX 4090". */
static struct span chip_of(const char *model) {
    struct span rest = span_of(model), word, before = {model, 0};
    for (; span_split(&rest, " -", &word); before = word)
        if (strcspn(word.at, "0123456789") < word.len)
            return isdigit((unsigned char)word.at[0])
                       ? (struct span){before.at, (size_t)(word.at + word.len - before.at)}
                       : word;
    return span_of(model);
}

struct hardware hardware_of(const struct result *result, bool is_local, bool sources_are_named) {
    const char *gpu = !result->simulated && (is_local || sources_are_named)
                          ? gpu_model(json_at(result->power, "devices"))
                          : NULL;
    const char *name =
        result->simulated ? "simulated"
        : gpu             ? gpu
        : !is_local       ? "remote"
                    : json_text_or(result->host, "cpu", json_text_at(result->host, "architecture"));
    struct hardware hardware = {0};
    snprintf(hardware.name, sizeof hardware.name, "%s", name);
    struct span words = gpu ? chip_of(gpu) : span_of(name);
    size_t len = 0;
    for (size_t i = 0; i < words.len && words.at[i] != '@' && len + 2 < sizeof hardware.platform;
         i++) {
        if (words.at[i] == '(') /* "(R)" */
            i += strcspn(words.at + i, ")");
        if (i >= words.len || !isalnum((unsigned char)words.at[i]))
            continue;
        if (len && !isalnum((unsigned char)words.at[i - 1]))
            hardware.platform[len++] = '-';
        hardware.platform[len++] = (char)tolower((unsigned char)words.at[i]);
    }
    return hardware;
}
