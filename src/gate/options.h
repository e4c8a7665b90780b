/* What the user says about holding a run against a baseline. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct gate_options {
    const char *baseline, *platform;
    const char *gated, *tolerance, *max_gain, *allow_different;
    int64_t max_repeats;
    bool has_own_baseline; /* it is not shared by every plan of the command */
};
