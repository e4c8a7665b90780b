#include "base/ticker.h"

#include "base/clock.h"

static void run(void *argument) {
    struct ticker *ticker = argument;
    int64_t due_ns = clock_now_ns();
    for (bool last = false; !last; ticker->tick(ticker->context)) {
        /* A tick that overran is not made up for. */
        due_ns = max_i64(due_ns + ticker->period_ns, clock_now_ns() + ticker->period_ns / 10);
        uv_mutex_lock(&ticker->lock);
        for (int64_t left_ns; !ticker->stopping && (left_ns = due_ns - clock_now_ns()) > 0;)
            uv_cond_timedwait(&ticker->wake, &ticker->lock, (uint64_t)left_ns);
        last = ticker->stopping;
        uv_mutex_unlock(&ticker->lock);
    }
    if (ticker->leave)
        ticker->leave();
}

bool ticker_start(struct ticker *ticker, struct error *err) {
    uv_mutex_init(&ticker->lock);
    uv_cond_init(&ticker->wake);
    ticker->stopping = false;
    int code = uv_thread_create(&ticker->thread, run, ticker);
    ticker->running = !code;
    return !code || fail_run(err, "cannot start a thread: %s", uv_strerror(code));
}

void ticker_stop(struct ticker *ticker) {
    if (!ticker->running)
        return;
    uv_mutex_lock(&ticker->lock);
    ticker->stopping = true;
    uv_cond_signal(&ticker->wake);
    uv_mutex_unlock(&ticker->lock);
    uv_thread_join(&ticker->thread);
    uv_cond_destroy(&ticker->wake);
    uv_mutex_destroy(&ticker->lock);
    ticker->running = false;
}
