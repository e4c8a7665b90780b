#include "server/port_watch.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/console.h"
#include "base/memory.h"
#include "server/listener.h"
#include "server/process_tree.h"

#define LOOK_EVERY_NS (500 * NS_PER_MS)
/* A server with several ports opens them one after another. */
#define SETTLING_NS (2 * NS_PER_S)

enum { MOST_NOTES = 3, MOST_PORTS_SAID_BYTES = 60 };

/* Whether a word has the port, right after `lead`. */
static bool names_port(const char *word, const char *lead, int port) {
    char text[32];
    size_t len = (size_t)snprintf(text, sizeof text, "%s%d", lead, port);
    for (const char *at = word; (at = strstr(at, text)); at++)
        if (!isdigit((unsigned char)at[len]) &&
            (at == word || *lead || !isdigit((unsigned char)at[-1])))
            return true;
    return false;
}

static bool is_mentioned(const struct launch_options *launching, int port) {
    bool is = false;
    for (char *const *word = launching->command; *word; word++)
        is |= names_port(*word, "", port);
    for (size_t i = 0; i < launching->environment.count; i++)
        is |= names_port(launching->environment.items[i], "", port);
    for (char **entry = environ; *entry; entry++)
        is |= strcasestr(*entry, "PORT=") && names_port(*entry, "=", port);
    return is;
}

/* Engines also listen for their own workers, on ports that nobody names. */
static bool is_for_clients(const struct launch_options *launching, int port) {
    static const int defaults[] = {5000, 8000, 8080, 9931, 11434, 30000};
    bool is = false;
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        is |= port == defaults[i];
    for (char *const *word = launching->command; *word; word++)
        is |= names_port(*word, "--port=", port) || names_port(*word, "--port ", port) ||
              (!strcmp(*word, "--port") && word[1] && names_port(word[1], "", port));
    return is;
}

void port_watch_look(struct port_watch *watch, const struct launch_options *launching,
                     const struct launch *launch, int url_port) {
    int64_t now_ns = clock_now_ns();
    if (now_ns < max_i64(watch->next_look_ns, launch->started_ns + LOOK_EVERY_NS))
        return;
    watch->next_look_ns = now_ns + LOOK_EVERY_NS;
    size_t pid_count, count;
    pid_t *pids = process_tree_list(launch->keeper.pid, &pid_count);
    struct listening *found = listener_ports(pids, pid_count, &count);
    struct buf ports = {0};
    int suspect = 0;
    bool has_ours = false;
    for (size_t i = 0; i < count; i++) {
        if (!names_port(buf_text(&ports), "", found[i].port) && ports.len < MOST_PORTS_SAID_BYTES)
            buf_printf(&ports, "%s%d", ports.len ? ", " : "", found[i].port);
        /* A script may start an engine now, and the gateway at the URL much later. */
        if (found[i].pid == launch->pid && is_for_clients(launching, found[i].port))
            suspect = found[i].port;
        has_ours |= found[i].port == url_port;
    }
    free(pids);
    free(found);
    if (ports.len && !has_ours && strcmp(buf_text(&ports), buf_text(&watch->ports)) != 0 &&
        watch->notes++ < MOST_NOTES)
        console_say(
            "the launched server listens on port %s, and so far not on %d, the port of --url",
            buf_text(&ports), url_port);
    ports.len = has_ours ? 0 : ports.len;
    buf_fini(&watch->ports);
    watch->ports = ports;
    if (!suspect || has_ours || is_mentioned(launching, url_port))
        watch->suspected_ns = 0;
    else if (!watch->suspected_ns)
        watch->suspected_ns = now_ns;
    else if (now_ns - watch->suspected_ns >= SETTLING_NS)
        watch->wrong_port = suspect;
}
