/* Energy as plain-text tables. */
#pragma once

#include "analysis/energy.h"
#include "report/table.h"

/* The headings and the cells of the columns that every energy table has. */
void energy_text_add_headings(struct table *table);
void energy_text_add_cells(struct table *table, const struct energy *energy);
/* One row per device. */
void energy_text_write_devices(const struct energy *energy, struct buf *out);
/* "2 GPUs", "CPU packages and memory"; marked if simulated. */
void energy_text_add_subject(const struct energy *energy, struct buf *out);
