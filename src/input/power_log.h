/* A power log from nvidia-smi, amd-smi or llmdyno itself. Its samples are in Unix time. */
#pragma once

#include "base/error.h"
#include "recording/devices.h"

struct power_log {
    struct devices devices;
    int64_t first_ns, last_ns;
    bool in_local_time;
};

/* Without `trusts_ids`, it refuses rows that have one GPU's labels but look like several GPUs'. */
bool power_log_read(struct power_log *log, const char *path, bool trusts_ids, struct error *err);
