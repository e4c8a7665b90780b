/* The plans that one command line stands for: one for each case and each value of --vary. */
#pragma once

#include "plan/plan.h"
#include "plan/plan_file.h"

struct plans {
    struct plan *items;
    size_t count;
    struct arguments arguments;
    struct plan_file file;
    struct text_store saved_words; /* of the command that --resume goes on with */
    json_t *names;                 /* of all the plans */
};

/* The plans borrow `words`. `translator` may be NULL. Call plans_fini whatever this returns. */
bool plans_init(struct plans *plans, const struct option_table *table, char *const *words,
                const struct plan_translator *translator, struct error *err);
void plans_fini(struct plans *plans);
