/* The local processes behind a port. */
#pragma once

#include <sys/types.h>

/* Those that listen on the TCP port, as far as we may see, and their descendants. The caller frees
 * it. */
pid_t *listener_processes(int port, size_t *count);
