/* Encodes, before there is a server, everything that a dialect might have no place for. */
#pragma once

#include "api/template.h"
#include "workload/workload.h"

/* `choices` need only an API, which may be NULL, and any extra body and schema. The workload's list
 * of ignored fields gains what the dialect leaves out. */
bool api_rehearse(const struct api_choices *choices, struct workload *workload, struct error *err);
