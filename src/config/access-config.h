/* A server's settings on who may do what, and with whose credentials. */
#pragma once

#include "config/document.h"

typedef struct ToolRules {
    char **allow, **deny;
    bool only_allowed; /* so that an empty `allow` allows nothing */
} ToolRules;

typedef struct UserRule {
    char *pattern;
    char **env;
    ToolRules tools;
    bool names_tools; /* it has that key, if only with null */
} UserRule;

typedef struct AccessConfig {
    char **allow;
    bool only_allowed;
    ToolRules tools;
    UserRule *users; /* the first that fits a caller applies */
    size_t n_users;
    char **header_env, **header_variables;                  /* headers, and the variable for each */
    unsigned max_processes, max_sessions, calls_per_minute; /* for each user; 0 for no limit */
} AccessConfig;

/* For tables of settings. `field` is an AccessConfig. Each replaces what `defaults` has given. */
void access_read_allow(Document *d, const char *key, Slice value, void *field);
void access_read_tools(Document *d, const char *key, Slice value, void *field);
void access_read_users(Document *d, const char *key, Slice value, void *field);
void access_read_header_env(Document *d, const char *key, Slice value, void *field);

void access_config_clear(AccessConfig *access);

static inline bool tool_rules_restrict(const ToolRules *rules) {
    return rules->only_allowed || rules->deny;
}

bool access_has_credentials(const AccessConfig *access);

/* Whether a process may have variables from the old one that the new one would not give it. */
bool access_withdraws_credentials(const AccessConfig *old, const AccessConfig *new);
