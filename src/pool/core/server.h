/* One entry of the pool file while the pool runs: its settings, its users and its counts. */
#pragma once

#include "lib/audit/call-log.h"
#include "lib/config/server-config.h"
#include "pool/core/health.h"
#include "pool/core/host-log.h"
#include "pool/core/package.h"
#include "pool/core/pool.h"
#include "pool/core/stats.h"
#include "pool/core/user-credentials.h"

typedef struct Server {
    Pool *pool;
    ServerConfig config;
    Digest entry;  /* server_config_digest(), combined with the package's id */
    bool unlisted; /* removed from the configuration, or created for a probe */
    LogSource log;
    LogSource output;       /* for its processes' output, which has its own log rate limit */
    bool has_checked_tools; /* against the policy, since the last reload */
    bool has_logged_defects[LIST_KINDS]; /* also reset at each reload */
    Accounts accounts;
    UserCredentialsTable user_credentials;
    Stats stats;
    HostLog hosts;
    Health health;
    PackageState package;
    uint64_t policy_serial; /* changes with the settings; see ListTag */
    bool is_stateless;      /* its latest process for a session kept nothing between calls */
} Server;

/* Call server_clear() even if this fails. */
int server_init(Server *server, Pool *pool);
void server_clear(Server *server);

/* Takes ownership of the contents of `config`. */
void server_configure(Server *server, ServerConfig *config);

void server_set_package(Server *server, const Package *package);

static inline bool server_is_broadcast(const Server *server) {
    return server->config.scope == SCOPE_BROADCAST;
}

static inline void server_log_call(Server *server, const CallLogEntry *entry) {
    call_log_write(&server->log, server->pool->shared.audit, entry);
}

#define server_log(server, ...) log_about(&(server)->log, __VA_ARGS__)
#define server_warn(server, ...) warn_about(&(server)->log, __VA_ARGS__)
