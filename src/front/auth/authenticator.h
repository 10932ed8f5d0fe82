/*
 * Authenticates requests: by the user name that nginx passes, one of the relay's own tokens, or an
 * OAuth token, in that order.
 *
 * A request is authenticated on its headers, before any of its body is buffered. Open requests are
 * checked again whenever tokens, keys or settings change, and when a token expires.
 */
#pragma once

#include "front/http/request.h"
#include "lib/config/front-config.h"

typedef struct Authenticator Authenticator;

/* The authenticated caller of a request. */
typedef struct Identity {
    Buffer user, claims;
    Slice credential; /* points into the request's params */
    bool is_oauth;
} Identity;

typedef struct AuthenticatorOps {
    /* The owner must now call authentication_still_holds() for each accepted request. */
    void (*check_again)(void *owner);
    /* The owner must now call authenticate() again for each request that got AUTH_WAITS. */
    void (*wait_ended)(void *owner);
} AuthenticatorOps;

/* Either path may be NULL. */
typedef struct AuthPaths {
    const char *keys_socket;
    const char *portal_dir; /* holds the portal's logins file */
} AuthPaths;

/* Borrows `config` and the strings in `paths`. */
int authenticator_new(const FrontConfig *config, const AuthPaths *paths,
                      const AuthenticatorOps *ops, void *owner, Authenticator **authenticator);
void authenticator_free(Authenticator **authenticator);

/* Call once at startup, and whenever the configuration has changed. */
void authenticator_reconfigure(Authenticator *a);

/* Takes ownership of `tokens`, which are those managed by 'mcp-relay token'. */
void authenticator_set_tokens(Authenticator *a, Tokens *tokens);

typedef enum AuthResult {
    AUTH_ACCEPTED,
    AUTH_WAITS,   /* for the issuer's keys, or for the portal's people */
    AUTH_REFUSED, /* the request has been answered and freed */
} AuthResult;

/* Fills a zeroed Identity. */
AuthResult authenticate(Authenticator *a, HttpRequest *r, Identity *identity);

/* Rechecks an open request. With `outlives_token`, an expired OAuth token is still accepted. */
bool authentication_still_holds(Authenticator *a, const RequestHead *head, const Identity *identity,
                                bool outlives_token);

void identity_clear(Identity *identity);

/*
 * For 'mcp-relay access': writes the "user" and "claims" that a request from `user` would have,
 * with `claims` added. May also write a "remark", or under "unknown" why no request can
 * authenticate as that user.
 */
void authenticator_describe_user(Authenticator *authenticator, Slice user, Slice claims,
                                 json_object *out);

/* For the portal: when its grants were last used, and the user's tokens that are not its own. */
void authenticator_describe_uses(Authenticator *a, int64_t since, json_object *out);
void authenticator_describe_tokens(const Authenticator *a, Slice user, json_object *tokens);
