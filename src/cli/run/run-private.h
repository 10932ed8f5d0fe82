#pragma once

#include "cli/common/arguments.h"
#include "cli/common/new-token.h"
#include "cli/common/relay-config.h"
#include "cli/run/address.h"
#include "cli/run/supervisor.h"
#include "lib/base/listener.h"

/* In the workspace, if there is no --state. */
#define STATE_DIR "state"

typedef struct Run {
    const Arguments *arguments;
    PoolOptions options;
    RelayConfig relay;
    const RelayConfig *old; /* during a reload */
    char **command;         /* the one server, if it is not from a file */
    Address address;
    Workspace workspace;
    Supervisor *supervisor;
    Listener *control;
    char *tokens; /* the file of 'mcp-relay token' */
    NewToken own_token;
    bool has_keys, has_portal;
} Run;

/* daemons.c: which programs a run has, and with which arguments and sockets. */

/* An address that others can reach needs authentication, even if the settings do not ask for it. */
bool run_uses_own_token(const Run *run);

/* These log their failures. The second is for after `relay` has been replaced. */
int run_add_daemons(Run *run);
bool run_update_daemons(Run *run, const RelayConfig *old);
