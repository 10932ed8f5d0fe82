/* The front's `auth` setting: how callers are authenticated. */
#pragma once

#include "lib/config/settings.h"
#include "lib/config/tokens.h"

typedef enum AuthMode { AUTH_LOOPBACK, AUTH_NONE, AUTH_REQUIRED } AuthMode;

typedef struct OauthConfig {
    char *issuer; /* NULL if OAuth is off */
    char *jwks_url, *ca_file, *user_claim, *groups_claim;
    char **audiences, **scopes;
    char **advertised_scopes; /* if clients must request other scopes than the token will have */
} OauthConfig;

typedef struct AuthConfig {
    AuthMode mode;
    Tokens tokens;
    OauthConfig oauth;
    bool nginx_user;
    /* The front needs no more of auth.portal: see portal-config.h. */
    bool has_portal, has_oidc, takes_client_metadata, takes_assertions, lets_add_servers;
    char **links; /* pairs of an authenticated name and the user that it maps to */
} AuthConfig;

/* `field` is a zeroed AuthConfig. */
void auth_config_read(Document *d, const char *key, Slice value, void *field);
void auth_config_clear(AuthConfig *auth);

extern const SettingType type_auth;
