/* Messages and progress, on standard error. Whatever is shown is cleaned of secrets and escapes. */
#pragma once

#include "base/buf.h"

/* One line that stays. */
__attribute__((format(printf, 1, 2))) void console_say(const char *format, ...);
/* The same for news of progress, which is neither a warning nor an error. */
__attribute__((format(printf, 1, 2))) void console_progress(const char *format, ...);
/* On a terminal, rewrites the live line. In a pipe, prints it when `topic` changes, and now and
 * then in between. */
void console_status(const char *topic, const char *text);
void console_clear_status(void);
/* For the ranks that do not speak for a run. */
void console_set_mute(bool mute);
/* Drops progress and the live line. */
void console_set_quiet(bool quiet);
