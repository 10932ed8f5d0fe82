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
/* Returns true if there is any relay that this user may operate. */
bool instance_exists(void);
void instance_clear(Instance *instance);

/*
 * Returns the runtime directory of our run whose `key` ("state" or "config") is the real path
 * `path`, or NULL.
 */
char *instance_find_run_with(const char *key, const char *path);
/* Returns the run's reply to the "describe" command. Logs its failure. */
json_object *instance_describe_run(const Instance *instance);
/* Returns true if the run would accept its configuration files at a reload. Logs why not. */
bool instance_run_validate_config(const Instance *instance);
/* Returns the runtime directories of our runs that use this token file. */
char **instance_find_runs_with_tokens(const char *path);

static inline ControlTarget instance_target(const Instance *instance, const char *name) {
    return (ControlTarget){instance->runtime, CONTROL_DIR, name, .timeout = 0};
}

/* These log their failures. */
bool instance_list_pools(const Instance *instance, char ***names);
/* Asks the front how it would identify this user. */
json_object *instance_identify(const Instance *instance, const char *user, Slice claims);
char *instance_find_pool_of(const Instance *instance, const char *server);

/* Lists the daemons that hold sessions: the pools, then the hub. */
bool instance_list_session_holders(const Instance *instance, char ***names);

/*
 * Polls a pool until it returns a status that is not "restarting". Returns NULL on timeout, or if
 * systemd cannot start the pool.
 */
json_object *instance_await_pool(const Instance *instance, const char *pool, usec_t timeout);
