/* `--resume DIR`: the command of a run, as its folder keeps it. */
#pragma once

#include "base/memory.h"
#include "plan/options.h"

#define COMMAND_FILE "command.json"

/* The text of that file: the words of these arguments, less their secrets. */
void resumed_write_words(const struct arguments *arguments, struct buf *out);
/* Lays `arguments` over those of the folder. `words` gets the latter's, and ends with NULL. */
bool resumed_take(const struct option_table *table, const char *folder, struct arguments *arguments,
                  struct text_store *words, struct error *err);
