/* Which options go together. */
#pragma once

#include "plan/options.h"

bool combinations_check(const struct settings *settings, struct error *err);
/* Whether each setting of the option adds to a list. */
bool option_repeats(const struct option *option);
/* The settings of both, less those of `under` that `over` replaces or rules out. The caller frees
 * the items. */
struct settings settings_overlaid(const struct settings *under, const struct settings *over);
