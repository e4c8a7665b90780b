/* Completion for bash, made from the option tables. It needs no other package. */
#pragma once

#include "cli/command.h"

void completion_write(const struct command *const *commands, size_t count, struct buf *script);
