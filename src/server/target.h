/* The server under test, from launch or attachment through readiness to its stop. */
#pragma once

#include "recording/setup.h"
#include "server/launch.h"
#include "server/options.h"
#include "server/port_watch.h"
#include "server/progress.h"
#include "workload/dataset.h"

/* Must not move once it is initialised. */
struct target {
    const struct server_options *options;
    const struct launch_options *launching;
    struct waiter waiter;
    struct progress progress;
    struct server server;
    struct server *others; /* replicas at further URLs */
    size_t other_count;
    struct launch launch;
    struct port_watch port_watch;
    json_t *other_models;
    int64_t waiting_since_ns;
    bool initialised;
};

/* What the requests that are to come need of the server. */
struct target_needs {
    const struct dataset *dataset; /* its rows may be for one API, and may name models */
    bool prefers_roles, can_do_without_stream;
};

/* Finds the address, and refuses to launch where something answers. */
bool target_init(struct target *target, const struct server_options *options,
                 const struct launch_options *launching, const struct target_needs *needs,
                 struct error *err);
/* Launches the server's command, if there is one. */
bool target_launch(struct target *target, const char *log_path, struct error *err);
bool target_wait(struct target *target, struct error *err);
/* The local processes that may be the server's. The caller frees them. */
pid_t *target_processes(const struct target *target, size_t *count);
/* Its texts are borrowed. */
struct server_facts target_facts(const struct target *target);
/* The "server" object of a result. */
json_t *target_to_json(const struct target *target);
/* Replaces `err` where a signal or the server's death is the real cause of a failure. */
void target_explain(struct target *target, struct error *err);
bool target_stop_for_relaunch(struct target *target, struct error *err);
/* Stops a launched server, unless it is to be kept. Says so if anything of it is left. */
void target_release(struct target *target);
void target_fini(struct target *target);
