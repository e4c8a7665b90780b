/* The man page, made from the option tables. */
#pragma once

#include "cli/command.h"

/* The examples of the first command open the page. */
void manual_write(const struct command *const *commands, size_t count, struct buf *roff);
