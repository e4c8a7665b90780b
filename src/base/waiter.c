#include "base/waiter.h"

#include "base/clock.h"
#include "base/memory.h"

enum { TICK_MS = 200, LONGEST_WAIT_MS = 3600 * 1000 };

static void on_tick(uv_timer_t *timer) {
    struct waiter *waiter = timer->loop->data;
    if (waiter->tick)
        waiter->tick(waiter->tick_context);
}

/* libuv may run a due timer just before it polls, and would then block in the poll. */
static void on_deadline(uv_timer_t *timer) { uv_stop(timer->loop); }

static void on_signal(uv_signal_t *handle, int signal) {
    struct waiter *waiter = handle->loop->data;
    waiter->halted = true;
    if (!waiter->signal)
        waiter->signal = signal;
}

bool loop_init(uv_loop_t *loop, struct error *err) {
    int code = uv_loop_init(loop);
    return !code || fail_run(err, "cannot create an event loop: %s", uv_strerror(code));
}

bool waiter_init(struct waiter *waiter, struct error *err) {
    *waiter = (struct waiter){0};
    if (!loop_init(&waiter->loop, err))
        return false;
    waiter->loop.data = waiter;
    uv_timer_init(&waiter->loop, &waiter->deadline);
    uv_timer_init(&waiter->loop, &waiter->ticker);
    uv_timer_start(&waiter->ticker, on_tick, TICK_MS, TICK_MS);
    return true;
}

void waiter_catch_signals(struct waiter *waiter) {
    static const int caught[COUNT_OF(waiter->signals)] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(caught); i++) {
        struct sigaction inherited;
        sigaction(caught[i], NULL, &inherited);
        if (caught[i] == SIGHUP && inherited.sa_handler == SIG_IGN)
            continue; /* under nohup */
        uv_signal_init(&waiter->loop, &waiter->signals[i]);
        uv_signal_start(&waiter->signals[i], on_signal, caught[i]);
    }
}

bool waiter_wait(struct waiter *waiter, const bool *done, int64_t deadline_ns) {
    while (!*done && !waiter->halted) {
        int64_t left_ns = deadline_ns - clock_now_ns();
        if (left_ns <= 0)
            break;
        uv_update_time(&waiter->loop);
        uv_timer_start(&waiter->deadline, on_deadline,
                       (uint64_t)min_i64(left_ns / NS_PER_MS + 1, LONGEST_WAIT_MS), 0);
        uv_run(&waiter->loop, UV_RUN_ONCE);
    }
    uv_timer_stop(&waiter->deadline);
    return *done;
}

bool waiter_sleep_until(struct waiter *waiter, int64_t deadline_ns) {
    const bool never = false;
    waiter_wait(waiter, &never, deadline_ns);
    return !waiter->halted;
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

void loop_fini(uv_loop_t *loop) {
    uv_walk(loop, close_handle, NULL);
    while (uv_loop_close(loop) == UV_EBUSY)
        uv_run(loop, UV_RUN_NOWAIT);
}

void waiter_fini(struct waiter *waiter) { loop_fini(&waiter->loop); }
