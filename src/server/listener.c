#include "server/listener.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "server/process_tree.h"

struct listener {
    int port;
    char link[32]; /* what its descriptors link to in /proc */
};

struct listeners {
    struct listener *items;
    size_t count;
};

/* Adds the sockets that listen on `port`, or on any port if that is 0. */
static void add_listeners(const char *table_path, int port, struct listeners *listeners) {
    enum { LOCAL_ADDRESS = 1, STATE = 3, INODE = 9, PORT_DIGITS = 4 };
    struct buf table = {0};
    files_read(table_path, 0, 1 << 20, &table); /* listeners come first */
    for (struct span rows = span_of(buf_text(&table)), row; span_split(&rows, "\n", &row);) {
        struct span fields[INODE + 1];
        int count = 0;
        while (count <= INODE && span_split(&row, " ", &fields[count]))
            count += fields[count].len > 0;
        if (count <= INODE || !span_is(fields[STATE], "0A"))
            continue;
        struct span address = fields[LOCAL_ADDRESS];
        struct listener listener = {
            .port = (int)strtol(address.at + address.len - PORT_DIGITS, NULL, 16)};
        snprintf(listener.link, sizeof listener.link, "socket:[%.*s]", (int)fields[INODE].len,
                 fields[INODE].at);
        if (!port || listener.port == port)
            APPEND(listeners->items, listeners->count) = listener;
    }
    buf_fini(&table);
}

static struct listeners listeners_on(int port) {
    struct listeners listeners = {0};
    add_listeners("/proc/net/tcp", port, &listeners);
    add_listeners("/proc/net/tcp6", port, &listeners);
    return listeners;
}

/* The port on which a descriptor listens, or 0. */
static int port_of(const char *descriptor_path, const struct listeners *listeners) {
    char link[48] = "";
    if (readlink(descriptor_path, link, sizeof link - 1) <= 0)
        return 0;
    for (size_t i = 0; i < listeners->count; i++)
        if (!strcmp(link, listeners->items[i].link))
            return listeners->items[i].port;
    return 0;
}

struct listening *listener_ports(const pid_t *pids, size_t pid_count, size_t *count) {
    struct listeners listeners = listeners_on(0);
    struct listening *found = NULL;
    *count = 0;
    for (size_t i = 0; i < pid_count; i++) {
        char pattern[32];
        glob_t links = {0};
        snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", pids[i]);
        glob(pattern, GLOB_NOSORT, NULL, &links);
        for (size_t j = 0; j < links.gl_pathc; j++) {
            int port = port_of(links.gl_pathv[j], &listeners);
            if (port)
                APPEND(found, *count) = (struct listening){pids[i], port};
        }
        globfree(&links);
    }
    free(listeners.items);
    return found;
}

pid_t *listener_processes(int port, size_t *count) {
    struct listeners listeners = listeners_on(port);
    pid_t *pids = NULL;
    glob_t links = {0};
    *count = 0;
    if (listeners.count)
        glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        if (!port_of(links.gl_pathv[i], &listeners))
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
    free(listeners.items);
    return pids;
}
