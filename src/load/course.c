#include "load/course.h"

#include <math.h>

void course_init(struct course *course, const struct point_spec *spec, int64_t fixed_start_ns) {
    *course =
        (struct course){.spec = spec, .fixed_start_ns = fixed_start_ns, .stage = STAGE_WARMUP};
}

int64_t course_typical_life_ns(const struct course *course) {
    /* Instant refusals would make a request look short. */
    if (course->succeeded)
        return course->succeeded_life_ns / course->succeeded;
    return course->finished ? course->finished_life_ns / course->finished : 0;
}

static const struct stage_length *stage_length_of(const struct course *course) {
    return course->stage == STAGE_WARMUP ? &course->spec->warmup : &course->spec->measure;
}

static int64_t time_left_ns(const struct course *course, int64_t at_ns) {
    const struct stage_length *extent = stage_length_of(course);
    if (course->fixed_start_ns)
        return course->fixed_start_ns + course->spec->warmup.duration_ns +
               (course->stage == STAGE_WARMUP ? 0 : extent->duration_ns) - at_ns;
    /* Under overload the mean keeps growing, and a window that chased it would never end. */
    int64_t life_ns =
        course->stage == STAGE_WARMUP ? course_typical_life_ns(course) : course->warm_life_ns;
    int64_t needed_ns =
        max_i64(extent->duration_ns, llround(extent->request_times * (double)life_ns));
    return needed_ns - (course->admitted ? at_ns - course->stage_start_ns : 0);
}

static bool has_had_enough(const struct course *course, int64_t at_ns) {
    const struct stage_length *extent = stage_length_of(course);
    if (course->stage == STAGE_WARMUP && extent->request_times > 0 && !course->finished)
        return false;
    return course->admitted >= extent->requests &&
           (!extent->step || course->admitted % extent->step == 0) &&
           time_left_ns(course, at_ns) <= 0;
}

static void enter(struct course *course, enum stage stage) {
    course->stage = stage;
    course->admitted = 0;
    course->draining = false;
}

void course_advance(struct course *course, int64_t at_ns) {
    if (course->stage == STAGE_WARMUP && (course->draining || has_had_enough(course, at_ns))) {
        course->warm_life_ns = course_typical_life_ns(course);
        course->draining = course->spec->window == WINDOW_WHOLE && course->open;
        if (!course->draining)
            enter(course, STAGE_MEASURE);
    }
    if (course->stage == STAGE_MEASURE && (course->admitted || course->fixed_start_ns) &&
        has_had_enough(course, at_ns))
        enter(course, STAGE_COOLDOWN);
}

bool course_wants_more(const struct course *course) {
    if (course->stage == STAGE_COOLDOWN)
        return course->spec->window == WINDOW_STEADY && course->measured_open;
    return !course->draining;
}

void course_admit(struct course *course, int64_t at_ns) {
    if (!course->admitted++)
        course->stage_start_ns = at_ns;
    course->open++;
    course->measured_open += course->stage == STAGE_MEASURE;
}

void course_finish(struct course *course, const struct request_record *request) {
    int64_t life_ns = request->done_ns - request->start_ns;
    course->open--;
    course->measured_open -= request->stage == STAGE_MEASURE;
    course->measured_finished += request->stage == STAGE_MEASURE;
    course->finished++;
    course->finished_life_ns += life_ns;
    if (request->outcome == OUTCOME_OK) {
        course->succeeded++;
        course->succeeded_life_ns += life_ns;
    }
}

bool course_measured_all(const struct course *course) {
    return course->stage == STAGE_COOLDOWN && !course->measured_open;
}

int64_t course_stage_left_ns(const struct course *course, int64_t now_ns) {
    const struct point_spec *spec = course->spec;
    double life_ns = (double)course_typical_life_ns(course);
    if (!course->finished || spec->kind == LOAD_TRACE)
        return -1;
    if (course->stage == STAGE_COOLDOWN)
        return llround(life_ns);
    double each_ns = (spec->kind == LOAD_RATE ? 1e9 : life_ns) / spec->load;
    double by_count_ns = (double)(stage_length_of(course)->requests - course->admitted) * each_ns;
    return max_i64(max_i64(time_left_ns(course, now_ns), llround(by_count_ns)), 0);
}
