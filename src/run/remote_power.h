/* Power samples on their way from another node to rank 0. */
#pragma once

#include "telemetry/power.h"

/* The samples that have not been given before. */
json_t *remote_power_give(struct power *power, const char *node);
/* `offset_ns` is that node's clock minus ours. */
void remote_power_take(struct power *power, const json_t *given, int64_t offset_ns);
