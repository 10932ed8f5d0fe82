/* The state of 'mcp-relay run', shared by run.c and daemons.c. */
#pragma once

#include "cli/common/arguments.h"
#include "cli/common/new-token.h"
#include "cli/common/relay-config.h"
#include "cli/run/address.h"
#include "cli/run/supervisor.h"
#include "lib/base/listener.h"

/* The state directory within the workspace, if there is no --state. */
#define STATE_DIR "state"

typedef struct Run {
    const Arguments *arguments;
    PoolOptions options;
    RelayConfig relay;
    const RelayConfig *old; /* during a reload */
    char **command;         /* the only server, if it is not from a file */
    Address address;
    Address metrics_address; /* it has no `port` if there is none */
    char *const *proxies;    /* those whose X-Forwarded-For is trusted */
    Workspace workspace;
    Supervisor *supervisor;
    Listener *control;
    char *tokens; /* the path of the token file */
    NewToken own_token;
    bool has_keys, has_portal, has_additions;
} Run;

/* Implemented in daemons.c. */

/*
 * Returns true if the run needs a token of its own: an address that other hosts can reach requires
 * authentication, even if the settings do not ask for it.
 */
bool run_uses_own_token(const Run *run);

/* These log their failures. Call run_update_daemons() after `relay` has been replaced. */
int run_add_daemons(Run *run);
bool run_update_daemons(Run *run, const RelayConfig *old);
