/* server_metrics.csv: a row a scrape, in our vocabulary, each with its point and stage. */
#pragma once

#include "recording/folder.h"
#include "recording/stages.h"

bool scrape_file_append(const struct folder *folder, const struct scrapes *scrapes,
                        const struct stage_marks *marks, struct error *err);
