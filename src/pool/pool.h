/* The pool as a whole: its servers, its links to fronts, and its start and end. */
#pragma once

#include "base/listener.h"
#include "base/table.h"
#include "config/pool-config.h"
#include "pool/launcher.h"

typedef struct Server Server;

typedef struct Pool {
    const PoolConfig *config;
    Server *servers;
    size_t n_servers;
    Terms terms; /* of the front that connected last */
    char *keeper_path;

    Listener *listener;
    List links;
    Table sessions;
    Table keepers; /* of Process, by pid */
    Launcher launcher;

    TimerQueue silent_processes, doomed_calls, held_asks;
    Task sweep;
    bool stopping;
} Pool;

/* Serves until told to stop and every process is gone. Returns the exit status. */
int pool_run(const PoolConfig *config);

Server *pool_find_server(Pool *pool, Slice name);

#define POOL_STOPPING "the relay is shutting down"
