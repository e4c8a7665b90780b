/* A process's descendants. A child subreaper keeps even those that call setsid or are orphaned. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum tree_scope {
    ALL_DESCENDANTS,
    ORPHANS, /* all but our own keepers and the servers that they hold */
};

/* The caller frees the list. */
pid_t *process_tree_list(pid_t root, size_t *count);
/* Stops our descendants: TERM, then KILL after `grace_ns`. `pause` waits a moment, and returns
 * false to cut the grace short. False if some outlive the KILL. */
bool process_tree_stop(enum tree_scope scope, int64_t grace_ns, bool (*pause)(void *context),
                       void *context);
