/* The pool as a whole: its servers, its links to fronts, and its start and end. */
#pragma once

#include "base/listener.h"
#include "base/table.h"
#include "config/pool-config.h"
#include "pool/account.h"
#include "pool/archive.h"
#include "pool/exchange.h"
#include "pool/launcher.h"
#include "pool/replay.h"
#include "pool/stall.h"

typedef struct Server Server;

typedef struct Pool {
    const PoolOptions *options;
    bool configured;
    usec_t expect_files_until; /* while it starts, and root has yet to hand them over */
    List servers;
    Terms terms; /* of the front that connected last */
    char *keeper_path;

    Listener *listener;
    List links;
    Table sessions;
    Table keepers; /* of Process, by pid */
    Launcher launcher;
    Accounts accounts;
    Backlog leftovers; /* of sessions and streams that have ended */
    Stalls stalls;
    ReplayBudget replay;
    Archive archive;
    uint64_t last_stream; /* even, and random at first, so that no earlier pool has used the next */
    size_t n_calls;       /* that a restart waits for */

    TimerQueue silent_processes, doomed_calls, held_asks, retired_sessions, retired_backends;
    TimerQueue booting_processes, booting_spares, handshakes, gathering_asks, paused_rounds;
    TimerQueue paused_feeds, lingering_accounts;
    List spent; /* stateless sessions whose call has ended */
    Task collect;
    Task sweep;
    Alarm stop_deadline; /* set while we wait for clients to take their last messages */
    Alarm restart;
    bool restarting, stopping;
} Pool;

/* Serves until told to stop and every process is gone. Returns the exit status. With no `config`,
 * it waits for a reload. */
int pool_run(const PoolOptions *options, const char *state_folder, PoolConfig *config);

/* Stops once its calls have finished. Whoever started the pool then starts the next. */
void pool_restart(Pool *pool);
void pool_note_call_ended(Pool *pool);

Server *pool_find_server(Pool *pool, Slice name);

/* To be called once the exchanges that were added to `leftovers` have ended. */
void pool_trim_leftovers(Pool *pool);

void pool_exit_if_done(Pool *pool);

#define POOL_STOPPING "the relay is shutting down"
#define POOL_UNCONFIGURED "it has no valid configuration; see 'mcp-relay check'"
#define POOL_RESTARTING "Unavailable: the pool is about to restart"
