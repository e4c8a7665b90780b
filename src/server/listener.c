#include "server/listener.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "server/process_tree.h"

/* Appends "socket:[INODE]" for each socket in a table of /proc/net that listens on the port. */
static void add_listening_sockets(const char *table_path, int port, struct buf *sockets) {
    enum { LOCAL_ADDRESS = 1, STATE = 3, INODE = 9 };
    struct buf table = {0};
    char ending[8];
    snprintf(ending, sizeof ending, ":%04X", (unsigned)port);
    files_read(table_path, 0, 1 << 20, &table); /* listeners come first */
    for (struct span rows = buf_span(&table), row; span_split(&rows, "\n", &row);) {
        struct span fields[INODE + 1];
        int count = 0;
        while (count <= INODE && span_split(&row, " ", &fields[count]))
            count += fields[count].len > 0;
        if (count > INODE && span_is(fields[STATE], "0A") &&
            memmem(fields[LOCAL_ADDRESS].at, fields[LOCAL_ADDRESS].len, ending, strlen(ending)))
            buf_printf(sockets, "socket:[%.*s]", (int)fields[INODE].len, fields[INODE].at);
    }
    buf_fini(&table);
}

pid_t *listener_processes(int port, size_t *count) {
    struct buf sockets = {0};
    add_listening_sockets("/proc/net/tcp", port, &sockets);
    add_listening_sockets("/proc/net/tcp6", port, &sockets);
    pid_t *pids = NULL;
    glob_t links = {0};
    *count = 0;
    if (sockets.len)
        glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        char target[48] = "";
        if (readlink(links.gl_pathv[i], target, sizeof target - 1) <= 0 ||
            !span_starts(span_of(target), "socket:") || !strstr(buf_text(&sockets), target))
            continue;
        pid_t owner = (pid_t)strtol(links.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        size_t descendant_count;
        pid_t *descendants = process_tree_list(owner, &descendant_count);
        APPEND(pids, *count) = owner;
        for (size_t j = 0; j < descendant_count; j++)
            APPEND(pids, *count) = descendants[j];
        free(descendants);
    }
    globfree(&links);
    buf_fini(&sockets);
    return pids;
}
