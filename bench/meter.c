/* Runs a command, and prints as JSON what it and all its descendants cost.
 *
 * usage: meter COMMAND...
 * The command's own output goes to standard error. SIGTERM, SIGINT or SIGHUP kills it.
 *
 * Linux carries peak memory across fork and exec, so a child of Python seems at least as large as
 * Python. A child of this program starts from less than 1 MB. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t group;

static void kill_group(int signal_number) {
    (void)signal_number;
    if (group > 0)
        kill(-group, SIGKILL);
}

static double unix_s(void) {
    struct timespec t;
    clock_gettime(CLOCK_REALTIME, &t);
    return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

static double seconds(struct timeval t) { return (double)t.tv_sec + (double)t.tv_usec / 1e6; }

int main(int argc, char **argv) {
    if (argc < 2)
        return fprintf(stderr, "usage: meter COMMAND...\n"), 2;
    /* Workers that outlive their parent become our children, and so are counted too. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    const struct sigaction stop = {.sa_handler = kill_group};
    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGINT, &stop, NULL);
    sigaction(SIGHUP, &stop, NULL);
    double start_s = unix_s();
    pid_t child = fork();
    if (child < 0)
        return perror("meter: fork"), 1;
    setpgid(child, child);
    if (child == 0) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        execvp(argv[1], argv + 1);
        perror(argv[1]);
        _exit(127);
    }
    group = child;
    int status = 0, ending = 0;
    for (pid_t ended; (ended = wait(&ending)) > 0 || errno == EINTR;)
        if (ended == child)
            status = WIFEXITED(ending) ? WEXITSTATUS(ending) : -WTERMSIG(ending);
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    printf(
        "{\"status\":%d,\"start_unix_s\":%.6f,\"wall_s\":%.6f,\"cpu_s\":%.6f,\"peak_mb\":%.6f}\n",
        status, start_s, unix_s() - start_s, seconds(used.ru_utime) + seconds(used.ru_stime),
        (double)used.ru_maxrss * 1024 / 1e6);
    return 0;
}
