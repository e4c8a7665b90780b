/* Suggestions for misspelt names. */
#pragma once

#include "base/buf.h"

/* The best of `count` names, or NULL if none is near. */
const char *spelling_nearest(struct span wrong, const char *const *names, size_t count);
