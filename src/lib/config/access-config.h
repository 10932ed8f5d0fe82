/* A server's settings on who may do what, and with whose credentials. */
#pragma once

#include "lib/config/document.h"
#include "lib/config/name-rules.h"

typedef struct UserRule {
    char *pattern;
    char **env;
    NameRules tools, prompts, resources;
    bool names_tools; /* it has that key, if only with null */
} UserRule;

typedef struct AccessConfig {
    char **allow;
    bool only_allowed;
    NameRules tools, prompts, resources;
    UserRule *users; /* the first that fits a caller applies */
    size_t n_users;
    char **header_env, **header_variables; /* headers, and the variable for each */
    char **user_values;                    /* the names in ${user.NAME} */
    char **injected_values;                /* those of them that only sandbox.secrets has */
    bool has_oauth;  /* each person connects their own account at the remote server */
    bool passes_via; /* see VIA_HEADER */
    unsigned max_processes, max_sessions, calls_per_minute; /* for each user; 0 for no limit */
} AccessConfig;

/* For tables of settings. `field` is an AccessConfig. Each replaces what `defaults` has given. */
void access_read_allow(Document *d, const char *key, Slice value, void *field);
void access_read_users(Document *d, const char *key, Slice value, void *field);
void access_read_header_env(Document *d, const char *key, Slice value, void *field);

void access_config_clear(AccessConfig *access);

/* Whether it hides any prompt or resource from anyone. */
bool access_restricts_beyond_tools(const AccessConfig *access);

bool access_has_credentials(const AccessConfig *access);

/* Whether some of those come from the portal. */
static inline bool access_is_personal(const AccessConfig *access) {
    return access->user_values || access->has_oauth;
}

/* Whether a process needs values that only a caller can give. */
static inline bool access_needs_caller(const AccessConfig *access) {
    return access->header_env || access_is_personal(access);
}
/* Why a caller must not choose that variable's value, or NULL. */
const char *access_variable_fault(const char *variable);

/* Whether a process may have variables from the old one that the new one would not give it. */
bool access_withdraws_credentials(const AccessConfig *old, const AccessConfig *new);
