/* A command line as vLLM's parser reads it. */
#pragma once

#include "compat/vllm_flags.h"

/* Spells each flag as its row of vllm_options does, with one value. vLLM also takes underscores for
 * hyphens, any beginning that only one flag has, several values after one flag, and --flag.KEY for
 * a member of a JSON object. `regular` ends with NULL, and `texts` keeps its new words. */
bool vllm_words_regularise(char *const *words, struct text_list *regular, struct text_store *texts,
                           struct error *err);
