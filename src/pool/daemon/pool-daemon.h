/* The pool as a program: its parts, and its start and end. */
#pragma once

#include "lib/base/channel.h"
#include "lib/base/listener.h"
#include "lib/config/pool-config.h"
#include "lib/control/control.h"
#include "lib/link/front-link.h"
#include "pool/package/installations.h"

/* From the command line. */
typedef struct PoolPaths {
    const char *state;     /* a folder, or NULL */
    const char *pins;      /* the file of approvals; NULL if root hands it over */
    bool has_neighbours;   /* there are other pools */
    const char *telemetry; /* the folder of its socket; NULL if root hands it over */
    PoolDirs dirs;
    bool allows_sandboxes;
    bool is_for_probes; /* it is never going to be configured */
} PoolPaths;

/* People's credentials, as the portal supplies them. */
typedef struct CredentialSync {
    int64_t generation; /* of the latest plan of the portal's that the pool has heard of */
    int64_t serial;     /* of the portal's last change that the pool has, or -1 */
    Alarm first;        /* set while the front is kept waiting for the first supply */
    ControlCall *watch;
    json_object *watch_reply;
    json_object *refused; /* the tokens of which the portal has yet to hear */
} CredentialSync;

/* See snapshot.h. */
typedef struct Snapshots {
    Channel lease;
    Alarm look;
    usec_t began;
    ControlCall *call; /* until the folder is still */
    json_object *reply;
} Snapshots;

typedef struct PoolDaemon {
    Pool pool;
    const PoolOptions *options;
    PoolPaths paths;
    bool configured;
    char **refused_entries;    /* see PoolConfig */
    usec_t expect_files_until; /* while it starts, and root has yet to hand them over */

    Listener *listener;
    FrontLinks fronts;
    Launcher *launcher;
    SessionRegistry *sessions;
    ListCache *list_cache;
    PinStore pins;
    Services *services;
    Installations *installations; /* NULL once it stops */
    CredentialSync credential_sync;
    Snapshots snapshots;
    Alarm stop_deadline; /* set while we wait for clients to take their last messages */
} PoolDaemon;

/*
 * Serves until told to stop and every process is gone. Returns the exit status. With no `config`,
 * it waits for a reload.
 */
int pool_run(const PoolOptions *options, const PoolPaths *paths, PoolConfig *config);

/* How long a restart waits for calls, and then for clients to take their last messages. */
#define POOL_RESTART_TIMEOUT (30 * SECOND)

#define POOL_UNCONFIGURED "it has no valid configuration; see 'mcp-relay check'"
