/* The command that began a run, which its folder keeps for --resume as a JSON list of words. */
#pragma once

#include "base/error.h"
#include "base/memory.h"

/* Adds the words, and then NULL. */
bool command_file_read(const char *folder, struct text_store *words, struct error *err);
