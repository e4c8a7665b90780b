/* server_metrics.csv: a row a scrape, in our vocabulary, each with its point and stage. */
#pragma once

#include "store/folder.h"
#include "store/stages.h"

bool scrape_file_append(const struct folder *folder, const struct scrapes *scrapes,
                        const struct stage_marks *marks, struct error *err);
