/* The settings that `llmdyno tune` chooses from: every combination of its variables' values. They
 * are numbered as --vary runs them, so setting 0 has each variable's first value. */
#pragma once

#include "base/buf.h"
#include "base/lists.h"
#include "base/memory.h"

enum { CURRENT_SETTING = 0, MOST_VARIABLES = 16 };

struct variable {
    const char *name;
    struct text_list values;
    /* If all values are numbers: each one's rank, from 0 for the lowest to 1. Otherwise NULL. */
    double *places;
};

/* Zeroed, it has one setting. */
struct space {
    struct variable *variables;
    size_t variable_count;
    struct text_store texts;
};

/* `values` has commas between them. */
void space_add_variable(struct space *space, struct span name, struct span values);
size_t space_size(const struct space *space);
/* Which of the variable's values the setting has. */
size_t space_value(const struct space *space, size_t setting, size_t variable);
const char *space_value_text(const struct space *space, size_t setting, size_t variable);
size_t space_with_value(const struct space *space, size_t setting, size_t variable, size_t value);
/* 0 for the same value, and at most 1. */
double variable_distance(const struct variable *variable, size_t value, size_t other);
/* The sum over all variables. */
double space_distance(const struct space *space, size_t setting, size_t other);
/* Appends "NAME=VALUE" for each variable, with spaces between. */
void space_add_setting(const struct space *space, size_t setting, struct buf *out);
void space_fini(struct space *space);
