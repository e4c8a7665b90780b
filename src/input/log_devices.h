/* Makes a device of each GPU in a power log's rows. Rows that may be several GPUs' are refused. */
#pragma once

#include "input/power_rows.h"

/* With `trusts_ids`, rows with the same index, host and UUID are always taken for one GPU's. */
bool log_devices_add(struct devices *devices, const struct power_rows *rows, bool trusts_ids,
                     struct error *err);
