#include "run/host.h"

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
