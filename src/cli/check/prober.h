/*
 * Finds or starts a pool that can install and start the servers of a pool file, even if that file
 * is not in effect.
 */
#pragma once

#include "cli/common/instance.h"
#include "cli/common/relay-config.h"
#include "cli/common/workspace.h"

typedef struct Prober {
    /* Set by the caller. */
    RelayConfig *relay;
    const PoolConfig *pool;
    const char *state;        /* a run's state directory, to install packages into; or NULL */
    const Instance *instance; /* a run whose own pool may be used, or NULL */
    bool may_restart;         /* if the pool's unit does not allow the file's sandboxes yet */

    ControlTarget target;
    Workspace workspace;
    pid_t pid;   /* of a temporary pool that we have started */
    bool is_new; /* the pool's unit was started just for this */
    int hold;    /* if it is new; see unit_hold_pool() */
} Prober;

/* Logs its failure. Call prober_close() either way. */
bool prober_open(Prober *p);
void prober_close(Prober *p);

/* Builds a request for the pool. `draft` holds "server", and what pool_source_put() adds. */
json_object *prober_request(const Prober *p, const char *command, json_object *draft);

/* Installs the package. Returns its "name" and "version", or logs the failure and returns NULL. */
json_object *prober_install(const Prober *p, json_object *draft);
