/* Values that must reach no file and no screen. Add them all before a second thread starts. */
#pragma once

#include "base/buf.h"

#define SECRET_MASK "[redacted]"

void secrets_add(struct span value);
/* Whether a header, variable, flag or key of this name is likely to hold a secret. */
bool secrets_name_is_secret(struct span name);
/* Adds what follows secret-looking names in a command line, a query or JSON text. */
void secrets_find_in(struct span text);
/* The same for the words of a command, where a value is a whole word whatever it holds. */
void secrets_find_in_words(char *const *words);
void secrets_find_in_environment(void);
/* Ends with NULL. */
const char *const *secrets_list(void);

/* Appends `text` with every secret masked, and returns how much of it was used. With
 * `more_to_come`, a tail that could be the start of a secret is left for the next call. */
size_t secrets_mask(struct buf *out, struct span text, bool more_to_come);
