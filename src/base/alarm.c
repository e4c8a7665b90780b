#include "base/alarm.h"

#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"

static void on_ring(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    ((struct alarm *)poll->data)->rang = true;
}

bool alarm_init(struct alarm *alarm, uv_loop_t *loop, struct error *err) {
    *alarm = (struct alarm){.deadline_ns = NEVER_NS};
    alarm->fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (alarm->fd < 0)
        return fail_run(err, "cannot create a timer: %s", strerror(errno));
    uv_poll_init(loop, &alarm->poll, alarm->fd);
    alarm->poll.data = alarm;
    uv_poll_start(&alarm->poll, UV_READABLE, on_ring);
    return true;
}

void alarm_ring_by(struct alarm *alarm, int64_t deadline_ns) {
    if (!alarm->rang && alarm->deadline_ns <= deadline_ns)
        return;
    /* Setting the timer also clears its expiry, which saves a read. A zero would disarm it. */
    struct itimerspec when = {.it_value = ns_to_timespec(max_i64(deadline_ns, 1))};
    timerfd_settime(alarm->fd, TFD_TIMER_ABSTIME, &when, NULL);
    alarm->deadline_ns = deadline_ns;
    alarm->rang = false;
}

void alarm_fini(struct alarm *alarm) {
    uv_close((uv_handle_t *)&alarm->poll, NULL);
    close(alarm->fd);
}
