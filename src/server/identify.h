/* Which engine a server is, and its model, version and context limit. */
#pragma once

#include "server/server.h"

enum readiness server_identify(struct server *server, int64_t deadline_ns, struct error *err);
/* Asked once it is ready, so that start-up time does not include it. */
void server_read_details(struct server *server);
