/* Which settings go together, and which replaces which, by what their options' rows say. */
#pragma once

#include "plan/options.h"

/* Refuses settings that exclude each other, or that lack one that they need. */
bool combinations_check(const struct settings *settings, struct error *err);
/* Only the first half of that. */
bool combinations_check_rivals(const struct settings *settings, struct error *err);
/* The later flag that replaces `flag`, or NULL. */
const struct setting *combinations_replacement(const struct settings *flags,
                                               const struct setting *flag);
/* Refuses a flag that a later one replaces, unless it is a number. */
bool combinations_check_replaced(const struct settings *flags, struct error *err);
/* The settings of both, less those of `under` that `over` replaces or rules out. The caller frees
 * the items. */
struct settings settings_overlaid(const struct option_table *table, const struct settings *under,
                                  const struct settings *over);
