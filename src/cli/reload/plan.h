/*
 * The steps of a reload and their order, for both the installed service and a run. The two differ
 * only in how daemons are started and stopped, which a ReloadHost implements.
 */
#pragma once

#include "cli/common/relay-config.h"

/* What is left to do for a daemon, once the ReloadHost has prepared it. */
typedef enum ReloadStep {
    RELOAD_FAILED,
    RELOAD_DONE, /* it has just been started or is not running, so it reads the files itself */
    RELOAD_SEND, /* it must be sent its configuration */
} ReloadStep;

typedef struct ReloadHost ReloadHost;

/* Each logs its failure. */
typedef struct ReloadHostOps {
    /* Runs before any daemon is reloaded. */
    bool (*prepare)(const ReloadHost *h);
    ReloadStep (*prepare_pool)(const ReloadHost *h, const PoolConfig *pool);
    /* Removes the pools whose files are gone, and makes the others reachable. */
    bool (*sync_pools)(const ReloadHost *h);
    /* With `must_run`, starts telemetry now, and not at the first call. */
    ReloadStep (*prepare_telemetry)(const ReloadHost *h, bool must_run);
    /* Starts or stops the portal. */
    ReloadStep (*prepare_portal)(const ReloadHost *h, bool is_wanted);
    ReloadStep (*prepare_front)(const ReloadHost *h);
} ReloadHostOps;

struct ReloadHost {
    const ReloadHostOps *ops;
    void *owner;
    const RelayConfig *relay;
    const char *runtime;
    const char *front_file, *token_file;
};

/*
 * Warns about data that a valid configuration leaves unused, and hosts that it leaves unreachable.
 * `state` is a run's state directory, or NULL.
 */
void reload_warn(RelayConfig *relay, const char *state);

/* Reloads every daemon, even after one has failed. Returns true if all have succeeded. */
bool reload_apply(const ReloadHost *h);

/* Single steps of reload_apply(). With `checked`, the daemon does not repeat the warnings. */
bool reload_send_to_pool(const ReloadHost *h, const char *name, const char *path, bool checked);
bool reload_send_to_front(const ReloadHost *h, bool checked);

static inline bool reload_wants_portal(const RelayConfig *relay) {
    return relay->portal && relay->front.public_url;
}
