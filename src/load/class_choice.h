/* Which class of a mix comes next. The choice goes by a sequence that steps round a circle by the
 * golden ratio: any stretch of it has each class within a request or two of its share, and unlike a
 * rota it has no period to fall in step with replicas, streams or ranks. */
#pragma once

#include "recording/records.h"

/* The class of the `place`th request. */
size_t class_of_request(const struct point_spec *spec, uint64_t seed, uint64_t place);
/* The class of the `place`th session to begin. */
size_t class_of_session(const struct point_spec *spec, uint64_t seed, uint64_t place);
/* A class of long sessions needs fewer of them for its share of the requests. */
double class_share_of_sessions(const struct point_spec *spec, size_t index);
