/* What a run's data, SLO, sharing and search came to, for people. */
#pragma once

#include "report/result.h"
#include "report/table.h"

/* One sentence from the "data" object of a result; nothing if that is null. */
void workload_text_add_data(const json_t *data, struct buf *out);
/* A further sentence, if there are any. It is for the start of a run. */
void workload_text_add_ignored(const json_t *data, struct buf *out);
void workload_text_write_turns(const struct result *result, enum text_style style, struct buf *out);
void workload_text_write_replicas(const struct result *result, enum text_style style,
                                  struct buf *out);
void workload_text_write_notes(const struct result *result, enum text_style style, struct buf *out);
/* "ttft 500 ms, tpot 50 ms". */
void workload_text_add_slo(const struct slo *slo, struct buf *out);
/* The outcome of a search, and why it is no higher. */
void workload_text_add_max_load(const struct result *result, struct buf *out);
