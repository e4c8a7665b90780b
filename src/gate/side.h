#pragma once

#include "gate/result_set.h"

bool result_set_read(struct result_set *set, const char *path, struct error *err);
#define side_read result_set_read
#define side_pick result_set_pick
#define side_fini result_set_fini
#define side_server_name saved_server_name
#define gate_metrics view_columns(IN_GATE)
#define metric_named(name) (gate_metrics + 3)
#define side result_set
