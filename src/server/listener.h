/* The local processes behind a port. */
#pragma once

#include <sys/types.h>

/* Those that listen on the TCP port, as far as we may see, and their descendants. The caller frees
 * it. */
pid_t *listener_processes(int port, size_t *count);

struct listening {
    pid_t pid;
    int port;
};

/* The TCP ports on which these processes listen. The caller frees it. */
struct listening *listener_ports(const pid_t *pids, size_t pid_count, size_t *count);
