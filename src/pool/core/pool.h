/* The pool-wide state that every part of a pool may need. */
#pragma once

#include "lib/audit/recorder.h"
#include "lib/link/exchange.h"
#include "lib/link/front-link.h"
#include "pool/core/account.h"

/* The root directories for the pool's servers. Any may be NULL. */
typedef struct PoolDirs {
    const char *data, *cache, *scratch;
    const char *locks, *installs; /* same as `data` and `cache`, except in a probe-only pool */
    const char *cgroup; /* delegated to the pool; if NULL, the keepers enforce memoryMax */
    char **hidden;      /* globs of the relay's other files, which no sandbox may see */
} PoolDirs;

/* The directory that a backup is reading. No process that can write there runs meanwhile. */
typedef struct Snapshot {
    bool is_active;
    char *server; /* the name of the server's directory; NULL for the pool's home */
    char *person; /* a user's ID below `server`; NULL for the server's own directories */
} Snapshot;

typedef struct Pool {
    const char *name;
    SharedSettings shared; /* from the front that connected last */
    FrontLinks *fronts;
    const char *state_dir; /* NULL if nothing is stored across restarts */
    PoolDirs dirs;
    Snapshot snapshot;
    bool is_installed; /* root sends its configuration, so it may be out of step with the front */
    bool allows_sandboxes; /* its systemd unit lets it build sandboxes */
    bool prefetches_lists; /* there are other servers, and so a hub that needs the lists */
    char via[23];          /* this pool's random token; see VIA_HEADER */
    Accounts accounts;
    Recorder recorder;
    struct ApprovalWaits *approval_waits;
    struct ResultParts *result_parts;
    Backlog orphaned_output; /* unsent output of sessions and streams that have ended */
    bool stopping;
    bool has_user_credentials; /* the portal has sent the user credentials */

    /* Called when a remote server refuses the user's OAuth token. */
    void (*token_refused)(struct Pool *pool, const char *server, const char *user);
} Pool;
