/* The run folder: claims it, and adds to its files as the run goes. docs/results.md has the format.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "recording/records.h"

struct folder {
    char *path;
    int lock_fd;
    bool created;
    int64_t origin_ns; /* saved times count from here */
};

/* Takes `path`, or a new dated folder under runs/ if it is NULL. Refuses one that holds a run. */
bool folder_open(struct folder *folder, const char *path, int64_t origin_ns, struct error *err);
/* The caller frees it. */
char *folder_file(const struct folder *folder, const char *name);
/* Adds all of the text, or none of it. */
bool folder_append(const struct folder *folder, const char *name, struct span text,
                   struct error *err);
bool folder_replace(const struct folder *folder, const char *name, struct span text,
                    struct error *err);
/* Removes a folder that we created and left empty. */
void folder_close(struct folder *folder);
