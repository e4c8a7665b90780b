/* `--resume DIR`: the command of a run, as its folder keeps it. */
#pragma once

#include "base/memory.h"
#include "plan/options.h"
#include "store/file_names.h"

/* Writes the text of command.json: the arguments' words, with their secrets masked. */
void saved_command_write(const struct arguments *arguments, struct buf *out);
/* Lays `arguments` over the folder's saved ones, whose words are kept in `words`. */
bool saved_command_restore(const struct option_table *table, const char *folder,
                           struct arguments *arguments, struct text_store *words,
                           struct error *err);
