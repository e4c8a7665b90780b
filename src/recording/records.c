#include "recording/records.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

/* Messages often carry a request id, and would then grow without bound. */
enum { MAX_MESSAGES = 256 };

const char *stage_name(enum stage stage) {
    static const char *const names[] = {"startup",  "warmup", "measure",
                                        "cooldown", "idle",   "shutdown"};
    return names[stage];
}

const char *prompt_source_name(enum prompt_source source) {
    static const char *const names[] = {"synthetic", "dataset", "trace", "sessions"};
    return names[source];
}

const char *scenario_name(enum scenario scenario) {
    static const char *const names[SCENARIOS] = {NULL, "agentx"};
    return names[scenario];
}

const char *window_kind_name(enum window_kind kind) {
    static const char *const names[] = {"steady", "whole"};
    return names[kind];
}

const char *start_kind_name(enum start_kind kind) {
    static const char *const names[] = {"together", "staggered"};
    return names[kind];
}

static const struct {
    const char *name;
    int gravity;
} endings[ENDINGS] = {
    [ENDING_COMPLETE] = {"complete", 0},       [ENDING_ABANDONED] = {"abandoned", 1},
    [ENDING_OUT_OF_TIME] = {"out-of-time", 2}, [ENDING_OVERLOADED] = {"overloaded", 3},
    [ENDING_REFUSED] = {"refused", 4},         [ENDING_UNPRIMED] = {"unprimed", 5},
    [ENDING_INTERRUPTED] = {"interrupted", 6}, [ENDING_OUT_OF_SOCKETS] = {"out-of-sockets", 7},
    [ENDING_SERVER_LOST] = {"server-lost", 8},
};

bool ending_is_partial(enum ending ending) {
    return ending == ENDING_INTERRUPTED || ending == ENDING_OUT_OF_TIME;
}

bool ending_is_cut_off(enum ending ending) {
    return ending_is_partial(ending) || ending == ENDING_ABANDONED;
}

const char *cap_name(enum cap cap) {
    static const char *const names[CAPS] = {NULL, "time", "budget", "unanswered", "failures"};
    return names[cap];
}

const char *ending_name(enum ending ending) { return endings[ending].name; }

bool ending_is_graver(enum ending ending, enum ending than) {
    return endings[ending].gravity > endings[than].gravity;
}

const char *role_name(enum role role) {
    static const char *const names[] = {NULL, "prefill", "decode", "interference"};
    return names[role];
}

static void add_range(struct buf *label, const char *name, struct range range) {
    if (range.max)
        buf_printf(label, " %s=", name);
    range_add_text(range, label);
}

void point_spec_set_label(struct point_spec *spec) {
    struct buf label = {0};
    if (spec->role)
        buf_printf(&label, "%s ", role_name(spec->role));
    buf_add_text(&label, spec->kind == LOAD_TRACE ? "trace speed" : load_kind_name(spec->kind));
    if (spec->kind != LOAD_RATE_PLAN)
        buf_printf(&label, "=%.10g", spec->load);
    add_range(&label, "in", spec->lengths.input);
    add_range(&label, "out", spec->lengths.output);
    snprintf(spec->label, sizeof spec->label, "%s%s", buf_text(&label),
             spec->whole_replies ? " unstreamed" : "");
    buf_fini(&label);
}

double point_label_load(const char *label) {
    return strtod(label + strcspn(label, "0123456789"), NULL);
}

struct point_recording *point_recording_new(const struct point_spec *spec) {
    struct point_recording *point = alloc_zeroed(1, sizeof *point);
    point->spec = *spec;
    return point;
}

struct request_record request_record_new(enum stage stage) {
    return (struct request_record){.stage = (uint8_t)stage,
                                   .asked_input_tokens = -1,
                                   .asked_output_tokens = -1,
                                   .input_tokens = -1,
                                   .cached_tokens = -1,
                                   .output_tokens = -1,
                                   .timings = NO_TIMINGS};
}

uint16_t point_recording_keep_message(struct point_recording *point, const char *message) {
    for (size_t i = 0; i < point->message_count; i++)
        if (!strcmp(point->messages[i], message))
            return (uint16_t)(i + 1);
    if (point->message_count == MAX_MESSAGES)
        return 0;
    APPEND(point->messages, point->message_count) = copy_text(message);
    return (uint16_t)point->message_count;
}

const char *point_recording_message(const struct point_recording *point,
                                    const struct request_record *request) {
    return request->message ? point->messages[request->message - 1] : NULL;
}

void point_recording_free(struct point_recording *point) {
    if (!point)
        return;
    for (size_t i = 0; i < point->message_count; i++)
        free(point->messages[i]);
    free(point->messages);
    request_log_fini(&point->requests);
    segment_log_fini(&point->segment_log);
    metering_fini(&point->metering);
    free(point->scrapes.items);
    free(point);
}
