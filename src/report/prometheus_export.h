/* Runs in Prometheus's text format, for a Pushgateway or a textfile collector. */
#pragma once

#include "report/report.h"

void prometheus_export_write(struct reports reports, struct buf *out);
