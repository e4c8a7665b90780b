/* Ends a point once the server, with requests in flight, has sent nothing for too long. */
#pragma once

#include "load/watcher.h"

struct silence_watch {
    struct point_watcher inner;
    int64_t limit_ns, heard_ns;
    int64_t silent_ns; /* when it last looked */
};

/* The watcher also does all that `inner` does. */
struct point_watcher silence_watch_begin(struct silence_watch *watch, struct point_watcher inner,
                                         int64_t limit_ns);
