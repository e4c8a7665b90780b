/* Whole-file and descriptor-limit helpers. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

/* Sets errno when it returns false. */
bool files_write_all(int fd, struct span bytes);
/* Readers see the old contents or the new, never a part. */
bool files_replace(const char *path, struct span contents, struct error *err);
/* Locks a file that is to be read and replaced, creating it if need be. A file that cannot be
 * opened is not locked, and the later write reports why. Unlocking removes a file that is still
 * empty. */
int files_lock(const char *path);
void files_unlock(int lock, const char *path);
bool files_is_folder(const char *path);
bool files_make_folders(const char *path, struct error *err);
/* Appends at most `max_bytes` from `offset` on. Sets errno when it returns false. */
bool files_read(const char *path, int64_t offset, size_t max_bytes, struct buf *out);
/* The same, of the file's last bytes. */
bool files_read_tail(const char *path, int64_t offset, size_t max_bytes, struct buf *out);
/* Raises the limit on open files as far as allowed, and returns it. */
int64_t files_raise_limit(void);
