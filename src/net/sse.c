#include "net/sse.h"

/* One huge event must not leave every parser holding megabytes. */
enum { KEPT_BYTES = 4096 };

static void keep_borrowed(struct sse *sse) {
    buf_add(&sse->data, sse->borrowed);
    sse->borrowed = (struct span){0};
}

static void add_data(struct sse *sse, struct span value, bool lies_in_input) {
    if (sse->has_data) {
        keep_borrowed(sse);
        buf_add_text(&sse->data, "\n");
    } else {
        sse->data.len = 0;
    }
    if (lies_in_input && !sse->has_data)
        sse->borrowed = value;
    else
        buf_add(&sse->data, value);
    sse->has_data = true;
}

static inline bool is_field(struct span line, const char *name, struct span *value) {
    size_t len = strlen(name);
    if (!span_starts(line, name) || (line.len > len && line.at[len] != ':'))
        return false;
    *value = span_after(line, line.len > len ? len + 1 : len);
    if (span_starts(*value, " "))
        *value = span_after(*value, 1);
    return true;
}

static void read_field(struct sse *sse, struct span line, bool lies_in_input) {
    struct span value;
    if (is_field(line, "data", &value)) {
        add_data(sse, value, lies_in_input);
    } else if (is_field(line, "event", &value)) {
        sse->kind = !value.len || span_is(value, "message") ? SSE_MESSAGE
                    : span_is(value, "error")               ? SSE_ERROR
                                                            : SSE_OTHER;
    } else if (is_field(line, "error", &value)) {
        /* Not in the standard, but some llama.cpp builds report a failure this way. */
        sse->kind = SSE_ERROR;
        add_data(sse, value, lies_in_input);
    }
}

/* Takes the input up to and including a line end. False if there is none: all of it is taken. */
static bool take_line(struct sse *sse, struct span *input, struct span *line) {
    if (sse->after_cr && input->at[0] == '\n')
        *input = span_after(*input, 1);
    *line = *input;
    const char *end = span_starts(*input, "\n") ? input->at : memchr(input->at, '\n', input->len);
    if (end)
        line->len = (size_t)(end - line->at);
    const char *cr = line->len ? memchr(line->at, '\r', line->len) : NULL;
    if (cr)
        line->len = (size_t)(cr - line->at);
    sse->after_cr = cr;
    *input = span_after(*input, line->len + (end || cr));
    return end || cr;
}

enum sse_step sse_next(struct sse *sse, struct span *input, struct sse_event *event) {
    while (input->len) {
        struct span line;
        bool ended = take_line(sse, input, &line);
        size_t held = sse->has_data ? sse->data.len + sse->borrowed.len : 0;
        if (held + sse->line.len + line.len > SSE_MAX_EVENT_BYTES)
            return SSE_TOO_LARGE;
        bool lies_in_input = ended && !sse->line.len;
        if (!lies_in_input) {
            buf_add(&sse->line, line);
            if (!ended)
                break;
            line = buf_span(&sse->line);
            sse->line.len = 0;
        }
        if (!sse->past_first_line)
            line = span_without_bom(line);
        sse->past_first_line = true;
        if (line.len) {
            read_field(sse, line, lies_in_input);
            continue;
        }
        bool had_data = sse->has_data;
        *event =
            (struct sse_event){sse->borrowed.at ? sse->borrowed : buf_span(&sse->data), sse->kind};
        sse->borrowed = (struct span){0};
        sse->has_data = false;
        sse->kind = SSE_MESSAGE;
        if (had_data)
            return SSE_EVENT;
    }
    if (sse->borrowed.at)
        keep_borrowed(sse);
    return SSE_NEEDS_INPUT;
}

void sse_reset(struct sse *sse) {
    if (sse->line.cap + sse->data.cap > KEPT_BYTES)
        sse_fini(sse);
    *sse = (struct sse){.line = sse->line, .data = sse->data};
    sse->line.len = sse->data.len = 0;
}

void sse_fini(struct sse *sse) {
    buf_fini(&sse->line);
    buf_fini(&sse->data);
}
