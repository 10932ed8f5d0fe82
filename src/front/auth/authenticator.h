/*
 * Who is calling: by nginx's word, a token of the relay's, or an OAuth token, in that order.
 *
 * A request is checked on its headers, before any of its body is kept. What is open is checked
 * again whenever tokens, keys or settings change, and when a token expires.
 */
#pragma once

#include "front/http/request.h"
#include "lib/config/front-config.h"

typedef struct Authenticator Authenticator;

/* What a request's login has shown. */
typedef struct Identity {
    Buffer user, claims;
    Slice credential; /* in the request's params */
    bool is_oauth;
} Identity;

typedef struct AuthenticatorOps {
    /* It is time to call authentication_still_holds() for each request that has been admitted. */
    void (*check_again)(void *owner);
    /* And authenticate() for each that waits. */
    void (*keys_fetched)(void *owner);
} AuthenticatorOps;

/* Either may be NULL. */
typedef struct AuthPaths {
    const char *keys_socket;
    const char *portal_dir; /* with its file of logins */
} AuthPaths;

/* `config` and the places' names are borrowed. */
int authenticator_new(const FrontConfig *config, const AuthPaths *paths,
                      const AuthenticatorOps *ops, void *owner, Authenticator **authenticator);
void authenticator_free(Authenticator **authenticator);

/* To be called when the configuration has changed, and at first. */
void authenticator_reconfigure(Authenticator *l);

/* Takes those of 'mcp-relay token'. */
void authenticator_set_tokens(Authenticator *l, Tokens *tokens);

typedef enum AuthResult {
    AUTH_ACCEPTED,
    AUTH_WAITS,   /* for the issuer's keys */
    AUTH_REFUSED, /* and the request has been freed */
} AuthResult;

/* Fills a zeroed Identity. */
AuthResult authenticate(Authenticator *l, HttpRequest *r, Identity *identity);

/* With `outlives_token`, an OAuth token may have expired since. */
bool authentication_still_holds(Authenticator *l, const RequestHead *head, const Identity *identity,
                                bool outlives_token);

void identity_clear(Identity *identity);

/*
 * For 'mcp-relay access': the "user" and "claims" that a request of that user would have, with
 * these claims added. It may add a "remark", and why the user is "unknown".
 */
void authenticator_describe_user(Authenticator *authenticator, Slice user, Slice claims,
                                 json_object *out);
