/* The settings of one server, resolved to what is needed to start and serve it. */
#pragma once

#include "lib/base/digest.h"
#include "lib/config/access-config.h"
#include "lib/config/call-rules.h"
#include "lib/config/package-spec.h"
#include "lib/config/rename-config.h"
#include "lib/config/sandbox-config.h"
#include "lib/contract/link.h"
#include "lib/json/json-tree.h"
#include "lib/mcp/mask-patterns.h"

typedef enum Scope { SCOPE_SESSION, SCOPE_USER, SCOPE_SHARED, SCOPE_BROADCAST } Scope;

/* The names as written in the file. NULL-terminated. */
extern const char *const scope_names[];

typedef enum Revive { REVIVE_NOTIFY, REVIVE_SILENTLY, REVIVE_NEVER } Revive;

typedef enum EraSetting {
    ERA_SETTING_AUTO,
    ERA_SETTING_LEGACY,
    ERA_SETTING_MODERN,
    ERA_SETTING_BOTH
} EraSetting;

/* What `record` keeps of a tool call. */
typedef enum Recording { RECORDS_NO_BODY, RECORDS_ARGUMENTS, RECORDS_ALL } Recording;

typedef struct MaskConfig {
    bool is_on;
    MaskPatterns patterns;
    Digest digest; /* zero for the default */
} MaskConfig;

typedef struct ServerConfig {
    char *name;
    char **argv, **stop_argv;
    char **env;          /* the complete environment */
    char *cwd;           /* NULL for the pool's own */
    char **secrets;      /* NAME=VALUE, to be masked in the log */
    char **used_secrets; /* NAME=VALUE of each ${NAME} in the entry that is named as a secret */
    char **digests;      /* see settings_take_digests() */
    char *paths[ENDPOINT_COUNT];
    Scope scope;
    Revive revive;
    EraSetting era;
    unsigned max_processes, max_sessions, max_calls, warm;
    usec_t idle_timeout, list_only_timeout, session_timeout, reconnect_timeout;
    usec_t start_timeout, request_timeout, stop_timeout;
    size_t replay_size;
    bool client_roots, stateless, json_only, lazy, pin;
    char *origin;      /* of the URL; NULL unless the server is remote */
    bool awaits_allow; /* has fixed credentials and no `allow`: closed to authenticated users */

    SandboxConfig sandbox;
    uint64_t memory_max; /* 0 for no limit */
    unsigned tasks_max;
    bool has_cwd; /* otherwise `cwd` is the pool's home */
    bool uses_server_data, uses_user_data;
    bool has_auth; /* see EntryContext */
    bool has_max_calls;

    PackageSpec package;
    char *install_obstacle; /* why a sandboxed npx or uvx command is run as written, or NULL */
    usec_t auto_update;     /* 0 for never */

    char *added_by;        /* see added-config.h; NULL for an entry of the administrator's */
    char *prefix;          /* in hubs; NULL to use `name` */
    json_object *personal; /* see personal-config.h */
    Renames renames;
    AccessConfig access;

    CallRules rules;
    usec_t approval_wait;
    Recording recording;
    MaskConfig mask;
    size_t max_result_size; /* 0 for no limit */
} ServerConfig;

static inline bool server_config_is_per_user(const ServerConfig *s) {
    return s->scope == SCOPE_SESSION || s->scope == SCOPE_USER;
}

static inline bool server_config_has_user_homes(const ServerConfig *s) {
    return s->sandbox.is_on && server_config_is_per_user(s);
}

static inline bool server_config_is_installed(const ServerConfig *s) {
    return s->package.ecosystem != ECOSYSTEM_NONE;
}

static inline bool server_config_has_user_dirs(const ServerConfig *s) {
    return s->uses_user_data || server_config_has_user_homes(s) ||
           (server_config_is_installed(s) && server_config_is_per_user(s));
}

/* How to treat a command or directory that does not exist. */
typedef enum MissingPolicy { MISSING_IS_FINE, MISSING_IS_WARNING, MISSING_IS_ERROR } MissingPolicy;

/* Reports errors in "defaults", about which server_config_read() and _wrap() are silent. */
void server_config_check_defaults(Document *d, Slice defaults);

/* The context in which an entry is read. */
typedef struct EntryContext {
    Slice defaults;
    MissingPolicy missing;
    bool has_auth;
} EntryContext;

/*
 * This and server_config_wrap() return true if there is a server to serve. `server` must be zeroed
 * before, and cleared after in either case.
 */
bool server_config_read(Document *d, const ConfigMember *entry, const EntryContext *context,
                        ServerConfig *server);
/* Makes a server from a command that inherits our environment and working directory. */
bool server_config_wrap(Document *d, const char *name, char *const *argv,
                        const EntryContext *context, ServerConfig *server);
/* Returns true if `key` is a setting of an entry. */
bool server_config_has_key(const char *key);
/* See settings.h. */
const char *server_config_find_synonym(const char *written);
const char *server_config_find_restriction(const char *written);

void server_config_clear(ServerConfig *server);

/* Hashes everything that a process is started with, and so that its replies may depend on. */
Digest server_config_digest(const ServerConfig *server);

/*
 * Returns true if a process started for `a` can serve `b`, once its injector has the new values for
 * sandbox.secrets.
 */
bool server_config_same_process(const ServerConfig *a, const ServerConfig *b);
/* Returns true if the values in `env` for sandbox.secrets are the same. */
bool server_config_same_keys(const ServerConfig *a, const ServerConfig *b);
