/* What the rows of a data set ask of the API. */
#pragma once

#include "api/template.h"
#include "workload/workload.h"

struct row_apis api_for_rows(void);
/* Checks the rows against --api, which may be NULL, before there is a server. */
bool api_check_flag(const struct api *api, const struct workload *workload, struct error *err);
/* Checks the rows against the API that the server turned out to have. */
bool api_check_rows(const struct api *api, const struct workload *workload, struct error *err);
/* The probed choices, as the rows need them. */
struct api_choices api_choices_for(const struct api_choices *probed,
                                   const struct workload *workload);
/* The request fields that two runs must share to be compared. */
json_t *api_template_fingerprint(const struct api_template *template,
                                 const struct workload *workload);
/* The traits that the workload's images and audio need. */
unsigned api_traits_for_media(const struct workload *workload);
/* `api` is NULL if it is still to be chosen. */
bool api_check_media(const struct api *api, const struct workload *workload, struct error *err);
