/*
 * What a reload does, and in which order, for the installed service and for a run alike. The two
 * differ only in how a daemon is started and stopped, which a ReloadHost does.
 */
#pragma once

#include "cli/common/relay-config.h"

/* What is left to do for one daemon, once its host has prepared it. */
typedef enum ReloadStep {
    RELOAD_FAILED,
    RELOAD_DONE, /* it has just been started or does not run, and so reads the files by itself */
    RELOAD_SEND, /* it must be handed its configuration */
} ReloadStep;

typedef struct ReloadHost ReloadHost;

/* Each logs its failure. */
typedef struct ReloadHostOps {
    /* What the daemons need before any of them is told. */
    bool (*prepare)(const ReloadHost *h);
    ReloadStep (*prepare_pool)(const ReloadHost *h, const PoolConfig *pool);
    /* Removes the pools whose files are gone, and makes the others reachable. */
    bool (*settle_pools)(const ReloadHost *h);
    /* With `must_run` it is started even before there is a call to count. */
    ReloadStep (*prepare_telemetry)(const ReloadHost *h, bool must_run);
    /* Starts or stops it. */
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

/* Warns of what a configuration with no errors would leave unused or unreachable. `state` is a
 * run's, or NULL. */
void reload_warn(RelayConfig *relay, const char *state);

/* One daemon's failure does not keep the others from their turn. Says whether all is in effect. */
bool reload_apply(const ReloadHost *h);

/* These are single steps of that. With `checked`, the daemon does not repeat the warnings. */
bool reload_send_to_pool(const ReloadHost *h, const char *name, const char *path, bool checked);
bool reload_send_to_front(const ReloadHost *h, bool checked);

static inline bool reload_wants_portal(const RelayConfig *relay) {
    return relay->portal && relay->front.public_url;
}
