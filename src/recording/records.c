#include "recording/records.h"

#include <ctype.h>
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

bool point_label_is_of_class(const char *label) { return strstr(label, PART_SEPARATOR "class "); }

bool class_name_is_fit(const char *name) {
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) ||
           (length && name[length] && strchr("_-", name[length])))
        length++;
    return length && length <= LONGEST_CLASS_NAME && !name[length];
}

struct class_spec point_spec_work(const struct point_spec *spec) {
    return (struct class_spec){UNNAMED_CLASS, .share = 1,    spec->source,
                               spec->turns,   spec->lengths, spec->session_requests,
                               spec->think_ns};
}

struct class_spec point_spec_class(const struct point_spec *spec, size_t index) {
    return spec->class_count ? spec->classes[index] : point_spec_work(spec);
}

void point_spec_set_work(struct point_spec *spec, const struct class_spec *work) {
    spec->source = work->source;
    spec->turns = work->turns;
    spec->lengths = work->lengths;
    spec->session_requests = work->session_requests;
    spec->think_ns = work->think_ns;
}

void point_spec_set_classes(struct point_spec *spec, const struct class_spec *classes,
                            size_t count) {
    struct class_spec all = {.source = SOURCE_SYNTHETIC};
    double sessions_per_request = 0;
    bool has_sessions = false;
    for (size_t i = 0; i < count; i++) {
        const struct class_spec *own = &classes[i];
        spec->classes[i] = *own;
        if (all.source == SOURCE_SYNTHETIC || own->source == SOURCE_DATASET)
            all.source = own->source;
        all.turns = (int32_t)max_i64(all.turns, own->turns);
        all.think_ns += llround(own->share * (double)own->think_ns);
        sessions_per_request += own->share / fmax(own->session_requests, 1);
        has_sessions |= own->session_requests > 0;
    }
    all.session_requests = has_sessions ? 1 / sessions_per_request : 0;
    spec->class_count = count;
    point_spec_set_work(spec, &all);
}

struct point_spec point_spec_of_class(const struct point_spec *spec, size_t index) {
    struct point_spec own = *spec;
    own.class_count = 0;
    memcpy(own.class_name, spec->classes[index].name, sizeof own.class_name);
    point_spec_set_work(&own, &spec->classes[index]);
    snprintf(own.label, sizeof own.label, "%.80s" PART_SEPARATOR "class %s", spec->label,
             own.class_name);
    return own;
}

double point_label_load(const char *label) {
    return strtod(label + strcspn(label, "0123456789"), NULL);
}

struct point_recording *point_recording_new(const struct point_spec *spec) {
    struct point_recording *point = alloc_zeroed(1, sizeof *point);
    point->spec = *spec;
    if (spec->class_count)
        point->classes = alloc_zeroed(spec->class_count, sizeof *point->classes);
    return point;
}

static void add_gaps(struct histogram *itl, const uint16_t *buckets, struct tally gaps) {
    for (int64_t i = 0; i < gaps.count; i++)
        itl->buckets[buckets[i]]++;
    tally_merge(&itl->tally, gaps);
}

void point_recording_add_gaps(struct point_recording *point, const struct request_record *request,
                              const uint16_t *buckets, struct tally gaps) {
    add_gaps(&point->itl, buckets, gaps);
    if (point->classes)
        add_gaps(&point->classes[request->request_class].itl, buckets, gaps);
}

void point_recording_forget_gaps(struct point_recording *point) {
    memset(&point->itl, 0, sizeof point->itl);
    for (size_t i = 0; i < point->spec.class_count; i++)
        memset(&point->classes[i].itl, 0, sizeof point->itl);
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
    free(point->classes);
    request_log_fini(&point->requests);
    server_ids_fini(&point->server_ids);
    segment_log_fini(&point->segment_log);
    metering_fini(&point->metering);
    free(point->scrapes.items);
    free(point);
}

void record_drop_pause(struct request_record *request, size_t index) {
    unsigned earlier = (1U << index) - 1, own = request->own_pauses;
    request->own_pauses = (uint8_t)((own & earlier) | (own >> 1 & ~earlier));
    for (size_t i = index; i < MOST_PAUSES; i++)
        request->pauses[i] = i + 1 < MOST_PAUSES ? request->pauses[i + 1] : (struct pause){0};
}

void record_add_pause(struct request_record *request, struct pause pause, bool is_own) {
    size_t count = record_pause_count(request), shortest = 0;
    for (size_t i = 1; i < count; i++)
        if (request->pauses[i].length_ns < request->pauses[shortest].length_ns)
            shortest = i;
    if (count == MOST_PAUSES) {
        if (pause.length_ns <= request->pauses[shortest].length_ns)
            return;
        record_drop_pause(request, shortest);
        count--;
    }
    request->pauses[count] = pause;
    request->own_pauses |= (uint8_t)(is_own << count);
}

int64_t record_usual_gap_ns(const struct request_record *request) {
    size_t pauses = record_pause_count(request);
    int64_t other_ns = request->last_ns - request->first_ns, shortest_ns = pauses ? NEVER_NS : 0,
            others = request->events / record_choices(request) - 1 - (int64_t)pauses;
    for (size_t i = 0; i < pauses; i++) {
        other_ns -= request->pauses[i].length_ns;
        shortest_ns = min_i64(shortest_ns, request->pauses[i].length_ns);
    }
    return others > 0 ? other_ns / others : shortest_ns;
}
