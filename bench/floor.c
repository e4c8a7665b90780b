/* The bare system calls of a client that takes the kernel's time of each arrival. It writes one
 * ready-made request again and again, and parses nothing.
 *
 * usage: floor PORT STREAMS REQUESTS REQUEST_FILE ENDING
 * A reply is over when its latest bytes are ENDING, of 1 to 8 bytes. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    int fd;
    uint64_t latest_bytes;
} Stream;

static const char *request;
static size_t request_len;
static long unsent;

static void require(bool holds, const char *what) {
    if (holds)
        return;
    perror(what);
    exit(1);
}

static uint64_t shift_in(uint64_t latest, const char *bytes, size_t n) {
    for (size_t i = n > 8 ? n - 8 : 0; i < n; i++)
        latest = latest << 8 | (unsigned char)bytes[i];
    return latest;
}

static void map_request(const char *path) {
    int fd = open(path, O_RDONLY);
    require(fd >= 0, path);
    request_len = (size_t)lseek(fd, 0, SEEK_END);
    request = mmap(NULL, request_len, PROT_READ, MAP_PRIVATE, fd, 0);
    require(request != MAP_FAILED, path);
}

static int connect_to(long port) {
    int on = 1, fd = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in to = {.sin_family = AF_INET,
                             .sin_port = htons((uint16_t)port),
                             .sin_addr = {htonl(INADDR_LOOPBACK)}};
    setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    require(connect(fd, (struct sockaddr *)&to, sizeof to) == 0, "floor: connect");
    return fd;
}

static void send_next(const Stream *s) {
    if (unsent-- > 0)
        require(write(s->fd, request, request_len) == (ssize_t)request_len, "floor: write");
}

static void receive(Stream *s) {
    static char bytes[1 << 18];
    char control[CMSG_SPACE(sizeof(struct timespec))];
    struct msghdr m = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                       .msg_iovlen = 1,
                       .msg_control = control,
                       .msg_controllen = sizeof control};
    ssize_t n = recvmsg(s->fd, &m, 0);
    require(n > 0, "floor: the reply broke off");
    s->latest_bytes = shift_in(s->latest_bytes, bytes, (size_t)n);
}

int main(int argc, char **argv) {
    size_t ending_len = argc == 6 ? strlen(argv[5]) : 0;
    if (ending_len < 1 || ending_len > 8)
        return fprintf(stderr, "usage: floor PORT STREAMS REQUESTS REQUEST_FILE ENDING\n"), 2;
    uint64_t ending = shift_in(0, argv[5], ending_len), mask = UINT64_MAX >> (64 - 8 * ending_len);
    size_t count = strtoul(argv[2], NULL, 10);
    long unfinished = unsent = strtol(argv[3], NULL, 10);
    map_request(argv[4]);
    int poller = epoll_create1(0);
    Stream *streams = calloc(count, sizeof *streams);
    require(streams != NULL, "floor: calloc");
    for (Stream *s = streams; s < streams + count; s++) {
        s->fd = connect_to(strtol(argv[1], NULL, 10));
        epoll_ctl(poller, EPOLL_CTL_ADD, s->fd, &(struct epoll_event){EPOLLIN, {.ptr = s}});
    }
    for (size_t i = 0; i < count; i++)
        send_next(&streams[i]);
    while (unfinished > 0) {
        static struct epoll_event ready[1024];
        for (int i = 0, n = epoll_wait(poller, ready, 1024, -1); i < n; i++) {
            Stream *s = ready[i].data.ptr;
            receive(s);
            if ((s->latest_bytes & mask) == ending) {
                unfinished--;
                send_next(s);
            }
        }
    }
    free(streams);
    return 0;
}
