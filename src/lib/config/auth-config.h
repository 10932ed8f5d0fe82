/* The front's `auth` setting: how callers log in. */
#pragma once

#include "lib/config/tokens.h"

typedef enum AuthMode { AUTH_LOOPBACK, AUTH_NONE, AUTH_REQUIRED } AuthMode;

typedef struct OauthConfig {
    char *issuer; /* NULL if OAuth is off */
    char *jwks_url, *ca_file, *user_claim, *groups_claim;
    char **audiences, **scopes;
    char **advertised_scopes; /* if clients must ask for others than the token then has */
} OauthConfig;

typedef struct AuthConfig {
    AuthMode mode;
    Tokens tokens;
    OauthConfig oauth;
    bool nginx_user;
    bool has_portal,
        has_oidc; /* the rest of that setting is not for the front: see portal-config.h */
    char **links; /* in pairs: a login's name, and the user that it stands for */
} AuthConfig;

/* `field` is a zeroed AuthConfig. */
void auth_config_read(Document *d, const char *key, Slice value, void *field);
void auth_config_clear(AuthConfig *auth);
