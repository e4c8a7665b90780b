/* AMD GPUs' energy counters, which only the vendor's libraries give: libamd_smi, or librocm_smi64
 * on an older ROCm. */
#pragma once

struct amd_counters;

/* NULL if no library gives a counter. */
struct amd_counters *amd_counters_open(void);
/* For a PCI address as sysfs writes it. NaN if it has no counter, or `counters` is NULL. */
double amd_counters_joules(const struct amd_counters *counters, const char *address);
void amd_counters_close(struct amd_counters *counters);
