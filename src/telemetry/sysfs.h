/* The kernel's device files, under /sys or wherever LLMDYNO_SYSFS says that it is mounted. */
#pragma once

#include <glob.h>

#include "base/buf.h"

/* The paths that match a pattern such as "class/drm/card0", in natural order. Use globfree. */
glob_t sysfs_find(const char *pattern);
/* A file's first line. False, with errno set and `text` empty, if it cannot be read. */
bool sysfs_text(const char *folder, const char *name, char *text, size_t size);
/* NaN if it cannot be read. */
double sysfs_number(const char *folder, const char *name);
