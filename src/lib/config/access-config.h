/* A server's access control settings: who may do what, and with whose credentials. */
#pragma once

#include "lib/config/name-rules.h"
#include "lib/config/sandbox-config.h"
#include "lib/config/settings.h"

/* How a server is started, which a `users` entry may change. See variant-config.h. */
typedef struct Variant {
    char **argv;
    SandboxConfig sandbox;
} Variant;

typedef struct UserRule {
    char *pattern;
    char **env;
    Variant variant; /* zeroed unless it has `args` or `sandbox` */
    NameRules tools, prompts, resources;
    bool names_tools; /* the rule has a "tools" key, even if it is null */
} UserRule;

typedef struct AccessConfig {
    char **allow;
    bool only_allowed;
    NameRules tools, prompts, resources;
    UserRule *users; /* the first rule that matches the caller applies */
    size_t n_users;
    char **header_env, **header_variables; /* headers, and the variable for each */
    char **user_values;                    /* the names in ${user.NAME} */
    char **injected_values; /* the subset that is used only through sandbox.secrets */
    bool has_oauth;         /* each person connects their own account at the remote server */
    bool passes_via;        /* see VIA_HEADER */
    unsigned max_processes, max_sessions, calls_per_minute; /* per user; 0 for no limit */
} AccessConfig;

/* SettingRead callbacks. `field` is an AccessConfig. Each replaces the value from `defaults`. */
void access_read_allow(Document *d, const char *key, Slice value, void *field);
void access_read_users(Document *d, const char *key, Slice value, void *field);
void access_read_header_env(Document *d, const char *key, Slice value, void *field);

void access_config_clear(AccessConfig *access);

/* Returns true if any prompt or resource is hidden from any user. */
bool access_restricts_beyond_tools(const AccessConfig *access);

bool access_has_credentials(const AccessConfig *access);

/* Returns true if some user credentials come from the portal. */
static inline bool access_has_portal_credentials(const AccessConfig *access) {
    return access->user_values || access->has_oauth;
}

/* Returns true if a process needs values that only a caller can supply. */
static inline bool access_needs_caller(const AccessConfig *access) {
    return access->header_env || access_has_portal_credentials(access);
}
/* Returns why a caller must not set this environment variable, or NULL if that is safe. */
const char *access_variable_fault(const char *variable);

/* Returns true if a process may hold variables from `old` that `new` would not give it. */
bool access_withdraws_credentials(const AccessConfig *old, const AccessConfig *new);

extern const SettingType type_users;
