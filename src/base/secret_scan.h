/* Finds secrets in free text: a shell's line, a URL, JSON whole or broken, a server's log. */
#pragma once

#include "base/secret_signs.h"

struct secret_scan {
    /* `lead` is the text that names `value`, such as `api_key="`. It may be empty. */
    void (*on_secret)(void *context, struct span lead, struct span value);
    void *context;
    /* Asks for more evidence: a server's text has random IDs, and prose like "invalid key: check".
     */
    bool is_from_server;
};

/* `sign` is what the name of the whole text says, if it has one. */
void secret_scan(const struct secret_scan *scan, struct span text, enum name_sign sign);

/* How much of an unfinished text can be scanned now, without parting a secret from its name. */
size_t secret_scan_settled(struct span text);
