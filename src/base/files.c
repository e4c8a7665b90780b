#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

bool files_write_all(int fd, struct span bytes) {
    while (bytes.len) {
        ssize_t written = write(fd, bytes.at, bytes.len);
        if (written < 0 && errno != EINTR)
            return false;
        bytes = span_after(bytes, written < 0 ? 0 : (size_t)written);
    }
    return true;
}

bool files_replace(const char *path, struct span contents, struct error *err) {
    /* A link stays a link, and a file keeps its permissions. */
    struct stat old;
    char *linked = realpath(path, NULL);
    const char *target = linked ? linked : path;
    bool exists = !stat(target, &old);
    char *draft = format_text("%s.%d.tmp", target, getpid());
    errno = EINVAL;
    int fd = exists && !S_ISREG(old.st_mode)
                 ? -1
                 : open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd >= 0 && exists)
        fchmod(fd, old.st_mode);
    bool ok = fd >= 0 && files_write_all(fd, contents) && !fsync(fd) && !rename(draft, target);
    if (!ok) {
        error_set(err, ERROR_RUN, "cannot write %s: %s", path, strerror(errno));
        unlink(draft);
    }
    if (fd >= 0)
        close(fd);
    free(draft);
    free(linked);
    return ok;
}

int files_lock(const char *path) {
    for (;;) {
        struct stat locked, named;
        int lock = open(path, O_RDWR | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666);
        /* Some network file systems have no locks, which is no reason to stop. */
        if (lock < 0 || flock(lock, LOCK_EX) || fstat(lock, &locked) ||
            (!stat(path, &named) && named.st_ino == locked.st_ino))
            return lock;
        close(lock); /* its holder has replaced the file meanwhile */
    }
}

void files_unlock(int lock, const char *path) {
    struct stat status;
    if (lock < 0)
        return;
    if (!lstat(path, &status) && S_ISREG(status.st_mode) && !status.st_size)
        unlink(path);
    close(lock);
}

bool files_is_folder(const char *path) {
    struct stat status;
    return !stat(path, &status) && S_ISDIR(status.st_mode);
}

bool files_make_folders(const char *path, struct error *err) {
    char *folder = format_text("%s/", path);
    bool ok = true;
    for (char *slash = folder; ok && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(folder, 0777) && errno != EEXIST)
            ok = fail(err, "cannot create the folder %s: %s", folder, strerror(errno));
        *slash = '/';
    }
    free(folder);
    return ok;
}

bool files_read(const char *path, int64_t offset, size_t max_bytes, struct buf *out) {
    enum { STEP_BYTES = 16384 };
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    if (offset)
        fseeko(file, offset, SEEK_SET);
    while (max_bytes && !feof(file) && !ferror(file)) {
        size_t wanted = max_bytes < STEP_BYTES ? max_bytes : STEP_BYTES;
        size_t got = fread(buf_reserve(out, wanted), 1, wanted, file);
        out->len += got;
        max_bytes -= got;
    }
    bool ok = !ferror(file);
    fclose(file);
    return ok;
}

bool files_read_tail(const char *path, int64_t offset, size_t max_bytes, struct buf *out) {
    struct stat file;
    if (stat(path, &file))
        return false;
    int64_t tail_offset = file.st_size - (int64_t)max_bytes;
    return files_read(path, tail_offset > offset ? tail_offset : offset, max_bytes, out);
}

int64_t files_raise_limit(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return (int64_t)(setrlimit(RLIMIT_NOFILE, &raised) ? limit.rlim_cur : raised.rlim_cur);
}
