/* What every part of a pool may need to know of the whole. */
#pragma once

#include "lib/audit/recorder.h"
#include "lib/link/exchange.h"
#include "lib/link/front-link.h"
#include "pool/core/account.h"

/* Where the folders of its servers are. Any may be NULL. */
typedef struct PoolDirs {
    const char *data, *cache, *scratch;
    const char *locks, *installs; /* the first two, unless the pool is one for probes */
    const char *cgroup; /* that is delegated to the pool; without it, keepers watch memory */
    char **hidden;      /* globs of what else is the relay's own, and closed to every sandbox */
} PoolDirs;

/* The folder that a backup is reading. No process that can write there runs meanwhile. */
typedef struct Snapshot {
    bool is_active;
    char *server; /* the name of its folder; NULL for the pool's home */
    char *person; /* an ID below that; NULL for the server's own folders */
} Snapshot;

typedef struct Pool {
    const char *name;
    SharedSettings shared; /* of the front that connected last */
    FrontLinks *fronts;
    const char *state_dir; /* NULL if nothing outlasts the pool */
    PoolDirs dirs;
    Snapshot snapshot;
    bool is_installed; /* root hands it its files, at other times than the front reads its own */
    bool allows_sandboxes; /* its unit lets it build sandboxes */
    bool prefetches_lists; /* there are other servers, and so a hub that needs the lists */
    char via[23];          /* see VIA_HEADER */
    Accounts accounts;
    Recorder recorder;
    Backlog leftovers; /* of sessions and streams that have ended */
    size_t n_calls;    /* that a restart waits for */
    Alarm restart;     /* rings when it need wait no longer */
    bool restarting, stopping;
    bool has_user_credentials; /* the portal has handed over people's credentials */

    /* A remote server no longer takes that user's OAuth token. */
    void (*token_refused)(struct Pool *pool, const char *server, const char *user);
} Pool;

static inline void pool_note_call_began(Pool *pool) {
    pool->n_calls++;
}

static inline void pool_note_call_ended(Pool *pool) {
    if (--pool->n_calls == 0 && pool->restarting)
        alarm_set(&pool->restart, 0);
}
