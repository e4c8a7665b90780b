/* Preloaded, this leaves a process about twenty local ports, without starving the machine. */
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_PORTS = 20, MOST_DESCRIPTORS = 256 };

static int ports_in_use(void) {
    int count = 0;
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
        int domain = 0;
        getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
        count += domain == AF_INET;
    }
    return count;
}

int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len) {
    if (ports_in_use() <= MOST_PORTS)
        return (int)syscall(SYS_connect, fd, addr, len);
    errno = EADDRNOTAVAIL;
    return -1;
}
