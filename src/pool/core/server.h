/* One entry of the pool file while the pool runs: its settings, its users and its counts. */
#pragma once

#include "lib/audit/call-log.h"
#include "lib/config/server-config.h"
#include "lib/mcp/mask.h"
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
    Mask *mask;             /* the entry's secrets, without any user's own */
    Buffer skill_files;     /* see stages/reply-skills.c */
    uint64_t policy_serial; /* changes with the settings; see ListTag */
    bool is_stateless;      /* its latest process for a session kept nothing between calls */
} Server;

/* Call server_clear() even if this fails. */
int server_init(Server *server, Pool *pool);
void server_clear(Server *server);

/* Takes ownership of the contents of `config`. */
int server_configure(Server *server, ServerConfig *config);

void server_set_package(Server *server, const Package *package);

static inline bool server_is_broadcast(const Server *server) {
    return server->config.scope == SCOPE_BROADCAST;
}

static inline void server_log_call(Server *server, const CallLogEntry *entry) {
    call_log_write(&server->log, server->pool->shared.audit, entry);
}

static inline bool server_is_audited(const Server *server) {
    return server->pool->shared.audit || server->config.recording != RECORDS_NO_BODY;
}

/* For a tool call that is refused or broadcast, and so is no Call. `arguments` may be absent. */
void server_record_call(Server *server, const CallLogEntry *entry, RecordKind kind,
                        Slice arguments);

/*
 * Fills an empty buffer with a body for the record: cut to its limit, and masked unless `config` is
 * NULL. Returns true if it was cut.
 */
bool recorded_body_write(Buffer *out, const MaskConfig *config, const Mask *mask, Slice json);

void server_notify(Server *server, RecordKind event, Slice tool);

#define server_log(server, ...) log_about(&(server)->log, __VA_ARGS__)
#define server_warn(server, ...) warn_about(&(server)->log, __VA_ARGS__)
