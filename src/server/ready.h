/* Ready means a healthy health route, where there is one, and then a generation that finished. */
#pragma once

#include "server/server.h"

bool server_wait_until_ready(struct server *server, int64_t timeout_ns, struct error *err);
