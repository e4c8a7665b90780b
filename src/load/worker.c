#include "load/worker.h"

#include "base/memory.h"

struct request_record worker_draw_request(struct worker *worker, enum stage stage) {
    /* By stage and place, so that the measured lengths do not depend on how warm-up went. */
    uint64_t place = (uint64_t)worker->drawn[stage]++ * COUNT_OF(worker->drawn) + stage;
    struct random random = random_stream(worker->job->seed, place);
    struct request_record request = request_record_new(stage);
    request.asked_input_tokens = range_draw(worker->point->spec.lengths.input, &random);
    request.asked_output_tokens = range_draw(worker->point->spec.lengths.output, &random);
    return request;
}

static void follow(int64_t *recent, int64_t latest) {
    *recent += *recent ? (latest - *recent) / 32 : latest;
}

bool worker_count_output(struct worker *worker, int64_t at_ns, int64_t weight, int64_t gap_ns) {
    struct point_recording *point = worker->point;
    if (load_is_open(point->spec.kind))
        open_loop_catch_up(worker, at_ns); /* the window's edges are due times */
    worker->weight += weight;
    timeline_add(&point->timeline, at_ns, (double)weight);
    if (gap_ns)
        follow(&worker->recent_gap_ns, gap_ns);
    return point->window_start_ns && at_ns >= point->window_start_ns &&
           (!point->window_end_ns || at_ns <= point->window_end_ns);
}

void worker_keep(struct worker *worker, const struct request_record *request, int64_t weight) {
    struct point_recording *point = worker->point;
    point_recording_add(point, request);
    course_finish(&worker->course, request);
    if (load_is_open(point->spec.kind))
        open_loop_note_finished(worker, request);
    worker->failed += outcome_is_failure(request->outcome);
    worker->unreachable_in_a_row = request->sent_ns ? 0 : worker->unreachable_in_a_row + 1;
    if (request->outcome != OUTCOME_OK)
        return;
    follow(&worker->recent_ttft_ns,
           (request->first_ns ? request->first_ns : request->last_ns) - request->sent_ns);
    worker->finished_weight += weight;
    *(weight ? &worker->finished_tokens : &worker->whole_reply_tokens) +=
        max_i64(request->output_tokens, 0);
}

void worker_end_early(struct worker *worker, enum ending ending, enum outcome outcome,
                      const char *reason) {
    struct point_recording *point = worker->point;
    if (point->window_start_ns && !point->window_end_ns)
        point->window_end_ns = clock_now_ns();
    for (size_t i = 0; i < worker->pool.count; i++)
        stream_give_up(worker->pool.all[i], outcome, reason);
    if (load_is_open(point->spec.kind))
        open_loop_cancel_waiting(worker);
    point->ending = ending;
    worker->finished = true;
}
