#include "workload/trace_unit.h"

#include <math.h>

#include "base/memory.h"
#include "base/text.h"

static const struct {
    const char *name;
    double ns;
} units[] = {{"s", 1e9}, {"ms", 1e6}, {"us", 1e3}, {"ns", 1}};

/* Mean gaps between rows. Read as ms, a gap under the first is over 200 requests per second, which
 * few traces have. Read as seconds, a gap over the second is a rate that nobody benchmarks. */
static const double least_usual_gap = 5, least_sure_gap = 50;
static const double longest_usual_s = 6 * 3600, longest_whole_s = 3600, shortest_usual_ms = 1000;
/* 2001 to 2096 */
static const double unix_from_ns = 1e18, unix_to_ns = 4e18;

double trace_unit_ns(const char *name) {
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (!strcmp(units[i].name, name))
            return units[i].ns;
    return 0;
}

const char *trace_unit_of_unix(double time) {
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (time * units[i].ns >= unix_from_ns && time * units[i].ns < unix_to_ns)
            return units[i].name;
    return NULL;
}

const char *trace_unit_of(const struct trace_times *times, struct error *err) {
    double span = times->most - times->least, gap = span / fmax((double)times->rows - 1, 1);
    if (trace_unit_of_unix(times->least))
        return trace_unit_of_unix(times->least);
    if (times->is_bailian)
        return "s";
    bool is_guidellm = times->has_points && !times->has_blocks;
    bool is_mooncake = times->has_blocks && !times->has_fractions;
    if (!(span > 0) || gap >= (times->has_points ? least_sure_gap : least_usual_gap) ||
        (is_mooncake && span >= shortest_usual_ms))
        return "ms";
    if (is_guidellm && gap < least_usual_gap &&
        span <= (times->has_fractions ? longest_usual_s : longest_whole_s))
        return "s";
    error_set(
        err, ERROR_INPUT,
        "its %zu rows could last %s seconds, at %s per second, or as many ms, at %s per second; "
        "say which with --trace-unit s or --trace-unit ms",
        times->rows, text_figure(span).text, text_figure(1 / gap).text,
        text_figure(1e3 / gap).text);
    return NULL;
}
