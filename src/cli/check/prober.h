/* A pool that is at hand to install and start the servers of a file, which need not be in effect.
 */
#pragma once

#include "cli/common/instance.h"
#include "cli/common/relay-config.h"
#include "cli/common/workspace.h"

typedef struct Prober {
    /* The caller's to set. */
    RelayConfig *relay;
    const PoolConfig *pool;
    const char *state;        /* of a run, which so gets the packages; or NULL */
    const Instance *instance; /* a run whose own pool will do, or NULL */
    bool may_restart;         /* a pool whose unit does not allow those sandboxes yet */

    ControlTarget target;
    Workspace workspace;
    pid_t pid;   /* of a pool of our own */
    bool is_new; /* a unit that has been started for this */
} Prober;

/* Logs its failure. It must be closed either way. */
bool prober_open(Prober *p);
void prober_close(Prober *p);

/* A request for that pool. `draft` has the "server", and the file as pool_source_put() gives it. */
json_object *prober_request(const Prober *p, const char *command, json_object *draft);

/* Gives the package's "name" and "version", or logs why not. */
json_object *prober_install(const Prober *p, json_object *draft);
