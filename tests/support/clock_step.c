/* Preloaded, this steps the real-time clock of one process by CLOCK_STEP_NS, again and again, and
 * at the worst moment: after the kernel has stamped some bytes and before they are read. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { NS_PER_S = 1000000000, READS_PER_STEP = 5 };

static _Atomic int64_t reads, offset_ns;

static void shift(struct timespec *time) {
    int64_t ns = (int64_t)time->tv_sec * NS_PER_S + time->tv_nsec + offset_ns;
    *time = (struct timespec){ns / NS_PER_S, ns % NS_PER_S};
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    int status = (int)syscall(SYS_clock_gettime, clock, time);
    if (!status && clock == CLOCK_REALTIME)
        shift(time);
    return status;
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags) {
    ssize_t count = syscall(SYS_recvmsg, fd, message, flags);
    if (count <= 0)
        return count;
    struct cmsghdr *control = CMSG_FIRSTHDR(message);
    if (control && control->cmsg_type == SCM_TIMESTAMPNS) {
        struct timespec stamp;
        memcpy(&stamp, CMSG_DATA(control), sizeof stamp);
        shift(&stamp);
        memcpy(CMSG_DATA(control), &stamp, sizeof stamp);
    }
    const char *step_ns = getenv("CLOCK_STEP_NS");
    if (step_ns && ++reads % READS_PER_STEP == 0)
        offset_ns += strtoll(step_ns, NULL, 10);
    return count;
}
