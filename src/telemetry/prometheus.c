#include "telemetry/prometheus.h"

#include <stdlib.h>

/* Takes `name="value"` and its comma off `labels`. The value is still escaped. */
static bool next_label(struct span *labels, struct span *name, struct span *value) {
    struct span rest = span_trim(*labels);
    if (span_starts(rest, "}") || !span_split(&rest, "=", name))
        return false;
    rest = span_trim(rest);
    if (!span_starts(rest, "\""))
        return false;
    size_t end = 1;
    while (end < rest.len && rest.at[end] != '"')
        end += rest.at[end] == '\\' ? 2 : 1;
    if (end >= rest.len)
        return false;
    *name = span_trim(*name);
    *value = (struct span){rest.at + 1, end - 1};
    *labels = span_trim(span_after(rest, end + 1));
    if (span_starts(*labels, ","))
        *labels = span_trim(span_after(*labels, 1));
    return true;
}

static bool read_line(struct span line, struct series *series) {
    struct span rest = line, name, text;
    if (!line.len || line.at[0] == '#' || !span_split(&rest, "{ \t", &series->name) || !rest.len)
        return false;
    rest = span_trim(span_after(line, series->name.len));
    series->labels = span_of("");
    if (span_starts(rest, "{")) {
        series->labels = rest = span_trim(span_after(rest, 1));
        while (next_label(&rest, &name, &text)) {
        }
        if (!span_starts(rest, "}"))
            return false;
        series->labels.len = (size_t)(rest.at - series->labels.at);
        rest = span_trim(span_after(rest, 1));
    }
    char number[64], *end;
    span_split(&rest, " \t", &text); /* a timestamp or an exemplar may follow */
    if (!text.len || text.len >= sizeof number)
        return false;
    memcpy(number, text.at, text.len);
    number[text.len] = '\0';
    series->value = strtod(number, &end);
    return !*end;
}

bool prometheus_next(struct span *page, struct series *series) {
    for (struct span line; span_split(page, "\n", &line);)
        if (read_line(span_trim(line), series))
            return true;
    return false;
}

bool prometheus_label(const struct series *series, const char *name, char *text, size_t size) {
    size_t len = 0;
    struct span labels = series->labels, key, value;
    bool found = false;
    while (!found && next_label(&labels, &key, &value))
        found = span_is(key, name);
    for (size_t i = 0; found && i < value.len && len + 1 < size; i++) {
        bool escaped = value.at[i] == '\\';
        i += escaped ? 1 : 0;
        text[len++] = value.at[i];
        if (escaped && value.at[i] == 'n')
            text[len - 1] = '\n';
    }
    text[len] = '\0';
    return found;
}
