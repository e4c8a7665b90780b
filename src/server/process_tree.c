#include "server/process_tree.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"
#include "server/keeper.h"

/* Giving back a GPU's memory can keep a killed process in the kernel for many seconds. */
#define LONGEST_DYING_NS (60 * NS_PER_S)

struct process {
    pid_t pid, parent;
    bool is_keeper;
};

static struct process read_process(pid_t pid, struct buf *scratch) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    scratch->len = 0;
    files_read(path, 0, 256, scratch);
    /* "pid (name) state parent": the name may hold anything, brackets too. */
    const char *name_end = strrchr(buf_text(scratch), ')');
    struct process process = {.pid = pid, .is_keeper = strstr(scratch->at, " (" KEEPER_NAME ") ")};
    if (name_end && strlen(name_end) > 4)
        process.parent = (pid_t)strtol(name_end + 4, NULL, 10);
    return process;
}

static struct process *list_all(size_t *count) {
    struct process *all = NULL;
    struct buf scratch = {0};
    DIR *proc = opendir("/proc");
    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            APPEND(all, *count) = read_process(pid, &scratch);
    }
    if (proc)
        closedir(proc);
    buf_fini(&scratch);
    return all;
}

static pid_t *list_tree(pid_t root, enum tree_scope scope, size_t *count) {
    size_t all_count = 0;
    struct process *all = list_all(&all_count);
    pid_t *found = alloc_zeroed(all_count, sizeof *found);
    *count = 0;
    for (size_t visited = 0; visited <= *count; visited++) {
        pid_t parent = visited ? found[visited - 1] : root;
        for (size_t i = 0; i < all_count; i++) {
            bool is_spared = scope == ORPHANS && parent == root && all[i].is_keeper;
            if (all[i].parent == parent && !is_spared) {
                found[(*count)++] = all[i].pid;
                all[i].parent = -1;
            }
        }
    }
    free(all);
    return found;
}

pid_t *process_tree_list(pid_t root, size_t *count) {
    return list_tree(root, ALL_DESCENDANTS, count);
}

static void signal_descendants(enum tree_scope scope, int signal) {
    size_t count;
    pid_t *pids = list_tree(getpid(), scope, &count);
    for (size_t i = 0; i < count; i++) {
        kill(pids[i], signal);
        kill(pids[i], SIGCONT); /* a stopped process would never see a TERM */
    }
    free(pids);
}

/* Reaps by process id, since the exit of a keeper is for its own launch to collect. */
static bool has_orphans(void) {
    size_t count, left = 0;
    pid_t *pids = list_tree(getpid(), ORPHANS, &count);
    for (size_t i = 0; i < count; i++)
        left += waitpid(pids[i], NULL, WNOHANG) != pids[i];
    free(pids);
    return left;
}

static bool has_children(enum tree_scope scope) {
    if (scope == ORPHANS)
        return has_orphans();
    pid_t reaped;
    while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0) {
    }
    return reaped == 0;
}

bool process_tree_stop(enum tree_scope scope, int64_t grace_ns, bool (*pause)(void *context),
                       void *context) {
    int64_t deadline_ns = clock_now_ns() + grace_ns;
    signal_descendants(scope, SIGTERM);
    while (has_children(scope) && clock_now_ns() < deadline_ns && pause(context)) {
    }
    /* Repeat the KILL, since a process can fork between the listing and the signal. */
    for (deadline_ns = clock_now_ns() + LONGEST_DYING_NS; has_children(scope); pause(context)) {
        if (clock_now_ns() > deadline_ns)
            return false;
        signal_descendants(scope, SIGKILL);
    }
    return true;
}
