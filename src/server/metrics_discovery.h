/* Finds the server's metrics page. */
#pragma once

#include "server/server.h"
#include "server/target.h"
#include "telemetry/scraper.h"

/* Takes the pages of --metrics-url. */
bool metrics_open(struct scraper *scraper, const struct server_options *options,
                  const struct server *server, struct error *err);
/* Once the server is ready: says so if a page that was asked for is absent, or looks for the
 * engine's. */
void metrics_find(struct scraper *scraper, const struct target *target);
/* The model whose series are ours, or NULL for all. */
const char *metrics_model_of(const struct server *server);
