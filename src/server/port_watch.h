/* Notices a launched server that listens on another port than the URL's. */
#pragma once

#include "base/buf.h"
#include "server/launch.h"
#include "server/options.h"

/* Zeroed, it has seen nothing. */
struct port_watch {
    int64_t next_look_ns, suspected_ns;
    struct buf ports; /* as they were last reported */
    int notes;
    int wrong_port; /* set once it is clear that the server listens there, and not at the URL */
};

/* Call it often while the URL's port is shut. */
void port_watch_look(struct port_watch *watch, const struct launch_options *launching,
                     const struct launch *launch, int url_port);
