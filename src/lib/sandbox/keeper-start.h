/* Starts mcp-relay-keeper with the descriptors that contract/keeper.h describes. */
#pragma once

#include "lib/base/buffer.h"

typedef struct KeeperStart {
    const char *program;
    const char *name; /* for ps(1), or NULL */
    const Buffer *orders;
    int socket; /* for KEEPER_SOCKET_FD, or -1 */
} KeeperStart;

/* Our ends, all non-blocking. */
typedef struct KeeperPipes {
    int input, output, errors, lifeline;
} KeeperPipes;

/*
 * Returns the pid, or a negative errno. If `pipes` is NULL, the keeper's descriptors 0 to 3 are
 * /dev/null, except that it shares our standard error.
 */
pid_t keeper_start(const KeeperStart *start, KeeperPipes *pipes);
