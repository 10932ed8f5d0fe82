/* Finds the relay that a command is meant for: the installed service, or a run. */
#pragma once

#include "cli/common/arguments.h"
#include "lib/control/control.h"

typedef struct Instance {
    char *runtime;
    bool installed;
} Instance;

/* Logs its failure. */
bool instance_find(const Arguments *arguments, Instance *instance);
/* Whether there is any that is ours to operate. */
bool instance_exists(void);
void instance_clear(Instance *instance);

/* That of a run of ours whose "state" or "config" is this real path, or NULL. */
char *instance_find_run_with(const char *key, const char *path);
/* What a run says of itself. Logs its failure. */
json_object *instance_describe_run(const Instance *instance);
/* Whether it would, at a reload. Logs why not. */
bool instance_run_takes_its_files(const Instance *instance);
/* The runtime folders of our runs that use this file. */
char **instance_find_runs_with_tokens(const char *path);

static inline ControlTarget instance_target(const Instance *instance, const char *name) {
    return (ControlTarget){instance->runtime, CONTROL_DIR, name, .timeout = 0};
}

/* These log their failures. */
bool instance_list_pools(const Instance *instance, char ***names);
/* Who the front takes that user for. */
json_object *instance_identify(const Instance *instance, const char *user, Slice claims);
char *instance_find_pool_of(const Instance *instance, const char *server);

/* The pools, and last the hub: all that have sessions. */
bool instance_list_session_holders(const Instance *instance, char ***names);

/*
 * Asks a pool for its status until it gives one that is not of a pool about to stop. NULL if it
 * does not in time, or if systemd cannot start it.
 */
json_object *instance_await_pool(const Instance *instance, const char *pool, usec_t timeout);
