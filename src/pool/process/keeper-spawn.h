/* Starts a keeper, with the pipes and the orders for one server process. */
#pragma once

#include "lib/sandbox/keeper-start.h"
#include "pool/process/layers.h"
#include "pool/process/server-dirs.h"

typedef struct Launch {
    const Server *server;
    const ServerConfig *config; /* the server's, as it is for this user */
    char *const *own_env;       /* see Credentials */
    const ServerDirs *dirs;
    const Package *package; /* NULL to run the entry's command */
    LayerUse layer;
    int channel; /* the socket for a mcp-relay-connect, or -1 */
} Launch;

/*
 * Returns the keeper's pid, or a negative errno. The server's own start and exit are reported on
 * the lifeline. If the keeper has cleaning up to do, `cleanup` gets the orders for a cleanup
 * keeper, which does that work if the first keeper is killed.
 */
pid_t keeper_spawn(const char *program, const Launch *launch, KeeperPipes *pipes, Buffer *cleanup);
pid_t keeper_spawn_cleanup(const char *program, const Buffer *cleanup);

/* Call when a spare's directories have been given to a user, and so have other paths. */
void keeper_spawn_update_cleanup(Buffer *cleanup, const ServerDirs *dirs);
