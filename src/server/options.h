/* What the user says about the server under test. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <strings.h>

#include "base/lists.h"
#include "engines/engines.h"

struct server_options {
    const char *url; /* the first of `urls` */
    struct text_list urls;
    const char *model, *api, *length_field, *ca_file, *session_header;
    const struct engine *engine;
    int64_t context_tokens;
    bool no_stream, profiles, resets_cache;
    struct text_list headers, metrics_urls;
    struct text_list metrics_endpoints; /* `metrics_urls`, split at commas and without "none" */
    json_t *extra_body, *schema;
    int64_t ready_timeout_ns, connect_timeout_ns, timeout_ns, idle_timeout_ns;
};

/* The name of the header that tells sessions apart, or NULL for none. */
static inline const char *server_session_header(const struct server_options *options) {
    const char *name = options->session_header;
    return name && strcasecmp(name, "none") != 0 ? name : NULL;
}

struct launch_options {
    char **command; /* NULL to attach to a running server */
    struct text_list environment;
    struct text_list varied; /* this run's NAME=VALUE of each --vary */
    int64_t stop_timeout_ns;
    const char *stop_command;
    bool keep_server, relaunch;
};
