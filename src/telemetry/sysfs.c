#include "telemetry/sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"

static int in_natural_order(const void *left, const void *right) {
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

glob_t sysfs_find(const char *pattern) {
    const char *root = getenv("LLMDYNO_SYSFS");
    char *whole = format_text("%s/%s", root ? root : "/sys", pattern);
    glob_t found = {0};
    if (!glob(whole, GLOB_NOSORT, NULL, &found))
        qsort(found.gl_pathv, found.gl_pathc, sizeof(char *), in_natural_order);
    free(whole);
    return found;
}

bool sysfs_text(const char *folder, const char *name, char *text, size_t size) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : read(fd, text, size - 1);
    if (fd >= 0)
        close(fd);
    text[count > 0 ? count : 0] = '\0';
    text[strcspn(text, "\n")] = '\0';
    return count > 0;
}

double sysfs_number(const char *folder, const char *name) {
    char text[32], *end;
    sysfs_text(folder, name, text, sizeof text);
    double number = strtod(text, &end);
    return end > text && isfinite(number) ? number : NAN;
}
