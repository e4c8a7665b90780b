/* The local processes behind a port. */
#pragma once

#include <sys/types.h>

/* The visible processes that listen on a TCP port, and their descendants, in a list to free. */
pid_t *listener_processes(int port, size_t *count);

struct listening {
    pid_t pid;
    int port;
};

/* The TCP ports on which these processes listen, in a list to free. */
struct listening *listener_ports(const pid_t *pids, size_t pid_count, size_t *count);
