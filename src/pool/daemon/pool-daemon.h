/* The pool daemon: its parts, its startup and its shutdown. */
#pragma once

#include "lib/base/channel.h"
#include "lib/base/listener.h"
#include "lib/config/pool-config.h"
#include "lib/control/control.h"
#include "lib/link/restart.h"
#include "pool/package/installations.h"

/* From the command line. */
typedef struct PoolPaths {
    const char *state;     /* a directory, or NULL */
    const char *pins;      /* the file of approvals; NULL if root hands it over */
    bool has_neighbours;   /* there are other pools */
    const char *telemetry; /* the directory of the telemetry socket; NULL if root hands it over */
    PoolDirs dirs;
    bool allows_sandboxes;
    bool is_for_probes; /* it is never going to be configured */
} PoolPaths;

/* The state of the portal's supply of user credentials. */
typedef struct CredentialSync {
    int64_t generation; /* of the latest portal settings that the pool has heard of */
    int64_t serial;     /* of the portal's last change that the pool has, or -1 */
    uint64_t transfer;  /* counts them */
    int64_t next_part;  /* of the transfer that is under way, or 0 */
    Alarm first;        /* set while the link's hello waits for the first credentials */
    ControlCall *watch;
    json_object *watch_reply;
    json_object *refused; /* refused tokens that have not been reported to the portal yet */
} CredentialSync;

/* See snapshot.h. */
typedef struct Snapshots {
    Channel lease;
    Alarm look;
    usec_t began;
    ControlCall *call; /* deferred until the directory's writers are frozen */
    json_object *reply;
} Snapshots;

typedef struct PoolDaemon {
    Pool pool;
    const PoolOptions *options;
    PoolPaths paths;
    bool configured;
    char **refused_entries;    /* see PoolConfig */
    usec_t expect_files_until; /* at startup, how long to expect root to send the configuration */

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
    Restart restart;
    Alarm stop_deadline; /* set while we wait for clients to take their last messages */
} PoolDaemon;

/*
 * Serves until told to stop and every process is gone. Returns the exit status. With no `config`,
 * waits for a reload to supply one.
 */
int pool_run(const PoolOptions *options, const PoolPaths *paths, PoolConfig *config);

#define POOL_UNCONFIGURED "it has no valid configuration; see 'mcp-relay check'"
