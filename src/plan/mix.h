/* The key `mix`. Each class becomes a plan of its own: the settings of the whole, under the
 * class's. So a class takes, checks and defaults its keys just as a run does. */
#pragma once

#include "plan/plan.h"

/* Makes the classes of a plan whose settings are parsed. */
bool mix_complete(struct plan *plan, struct error *err);
/* Whether this key of a fingerprint belongs to a class, and not to the whole. */
bool mix_class_has_field(const struct option_table *table, const char *field);
/* "chat 75%, rag 25%". */
json_t *mix_fingerprint(const struct plan *plan);
/* Puts the name of a mix's class before the message. Returns false. */
bool mix_blame(const struct plan *of_class, struct error *err);
