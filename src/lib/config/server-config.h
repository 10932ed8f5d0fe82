/* The settings of one server, resolved to what is needed to start and serve it. */
#pragma once

#include "lib/base/digest.h"
#include "lib/config/access-config.h"
#include "lib/config/package-spec.h"
#include "lib/config/rename-config.h"
#include "lib/config/sandbox-config.h"
#include "lib/contract/link.h"
#include "lib/json/json-tree.h"

typedef enum Scope { SCOPE_SESSION, SCOPE_USER, SCOPE_SHARED, SCOPE_BROADCAST } Scope;

/* As in the file. The list ends with NULL. */
extern const char *const scope_names[];

typedef enum Revive { REVIVE_NOTIFY, REVIVE_SILENTLY, REVIVE_NEVER } Revive;

typedef enum EraSetting {
    ERA_SETTING_AUTO,
    ERA_SETTING_LEGACY,
    ERA_SETTING_MODERN,
    ERA_SETTING_BOTH
} EraSetting;

typedef struct ServerConfig {
    char *name;
    char **argv, **stop_argv;
    char **env;     /* all of it */
    char *cwd;      /* NULL for the pool's own */
    char **secrets; /* NAME=VALUE, to be kept out of the log */
    char **digests; /* see settings_take_digests() */
    char *paths[ENDPOINT_COUNT];
    Scope scope;
    Revive revive;
    EraSetting era;
    unsigned max_processes, max_sessions, max_calls, warm;
    usec_t idle_timeout, list_only_timeout, session_timeout, reconnect_timeout;
    usec_t start_timeout, request_timeout, stop_timeout;
    size_t replay_size;
    bool client_roots, stateless, json_only, lazy, pin;
    char *origin;      /* of its URL; NULL unless it is remote */
    bool awaits_allow; /* it has fixed credentials, and so is closed to all who have logged in */

    SandboxConfig sandbox;
    uint64_t memory_max; /* 0 for no limit */
    unsigned tasks_max;
    bool has_cwd; /* otherwise `cwd` is the pool's home */
    bool uses_server_data, uses_user_data;
    bool has_auth; /* see EntryContext */
    bool has_max_calls;

    PackageSpec package;
    char *install_obstacle; /* why an installer in a sandbox runs as written, or NULL */
    usec_t auto_update;     /* 0 for never */

    char *prefix;          /* in hubs; NULL for its name */
    json_object *personal; /* see personal-config.h */
    Renames renames;
    AccessConfig access;
} ServerConfig;

/* Under a login, a spare is started before its user is known, and so has a home that does not last.
 */
static inline bool server_config_has_lasting_home(const ServerConfig *s) {
    return s->sandbox.is_on &&
           (s->warm == 0 || !s->has_auth || s->uses_user_data || access_needs_caller(&s->access) ||
            s->scope == SCOPE_SHARED || s->scope == SCOPE_BROADCAST);
}

static inline bool server_config_is_per_user(const ServerConfig *s) {
    return s->scope == SCOPE_SESSION || s->scope == SCOPE_USER;
}

static inline bool server_config_has_user_homes(const ServerConfig *s) {
    return server_config_has_lasting_home(s) && server_config_is_per_user(s);
}

static inline bool server_config_is_installed(const ServerConfig *s) {
    return s->package.ecosystem != ECOSYSTEM_NONE;
}

static inline bool server_config_has_user_dirs(const ServerConfig *s) {
    return s->uses_user_data || server_config_has_user_homes(s) ||
           (server_config_is_installed(s) && server_config_is_per_user(s));
}

/* What to make of a command or folder that is not there. */
typedef enum Missing { MISSING_IS_FINE, MISSING_IS_WARNING, MISSING_IS_ERROR } Missing;

/* Reports the mistakes in a file's "defaults", which the other two functions pass over. */
void server_config_check_defaults(Document *d, Slice defaults);

/* What an entry is read with. */
typedef struct EntryContext {
    Slice defaults;
    Missing missing;
    bool has_auth;
} EntryContext;

/* These say whether there is a server to serve. The zeroed `server` must be cleared either way. */
bool server_config_read(Document *d, const ConfigMember *entry, const EntryContext *context,
                        ServerConfig *server);
/* A command that inherits our environment and folder. */
bool server_config_wrap(Document *d, const char *name, char *const *argv,
                        const EntryContext *context, ServerConfig *server);
/* Whether the key is one of an entry's. */
bool server_config_has_key(const char *key);
/* See settings.h. */
const char *server_config_find_namesake(const char *written);
const char *server_config_find_restriction(const char *written);

bool variable_is_named_as_secret(const char *assignment);

void server_config_clear(ServerConfig *server);

/* Of all that a process is started with, and so of what its answers may depend on. */
Digest server_config_digest(const ServerConfig *server);

/* Whether a process that was started for the first is as good for the second, once it has its keys.
 */
bool server_config_same_process(const ServerConfig *a, const ServerConfig *b);
/* Whether the values in `env` for sandbox.secrets are the same. */
bool server_config_same_keys(const ServerConfig *a, const ServerConfig *b);
