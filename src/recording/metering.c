#include "recording/metering.h"

#include <stdlib.h>

bool metering_charges_any(const struct metering *metering) {
    for (size_t i = 0; i < metering->count; i++)
        if (metering->devices[i].charged)
            return true;
    return false;
}

void metering_fini(struct metering *metering) {
    for (size_t i = 0; i < metering->count; i++)
        free(metering->devices[i].uuid);
    free(metering->devices);
    free(metering->reason);
}
