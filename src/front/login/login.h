/*
 * Who is calling: by nginx's word, a token of the relay's, or an OAuth token, in that order.
 *
 * A request is checked on its headers, before any of its body is kept. What is open is checked
 * again whenever tokens, keys or settings change, and when a token expires.
 */
#pragma once

#include "config/front-config.h"
#include "front/http/request.h"

typedef struct Logins Logins;

/* What a request's login has shown. */
typedef struct Identity {
    Buffer user, claims;
    Slice credential; /* in the request's params */
    bool is_oauth;
} Identity;

typedef struct LoginOps {
    /* It is time to call login_still_holds() for each request that has been admitted. */
    void (*check_again)(void *owner);
    /* And login_admit() for each that waits. */
    void (*keys_fetched)(void *owner);
} LoginOps;

/* Either may be NULL. */
typedef struct LoginPlaces {
    const char *keys_socket;
    const char *portal_folder; /* with its file of logins */
} LoginPlaces;

/* `config` and the places' names are borrowed. */
int logins_new(const FrontConfig *config, const LoginPlaces *places, const LoginOps *ops,
               void *owner, Logins **logins);
void logins_free(Logins **logins);

/* To be called when the configuration has changed, and at first. */
void logins_reconfigure(Logins *l);

/* Takes those of 'mcp-relay token'. */
void logins_set_tokens(Logins *l, Tokens *tokens);

typedef enum LoginResult {
    LOGIN_ADMITTED,
    LOGIN_WAITS,   /* for the issuer's keys */
    LOGIN_REFUSED, /* and the request has been freed */
} LoginResult;

/* Fills a zeroed Identity. */
LoginResult login_admit(Logins *l, Request *r, Identity *identity);

/* With `outlives_token`, an OAuth token may have expired since. */
bool login_still_holds(Logins *l, const Head *head, const Identity *identity, bool outlives_token);

void identity_clear(Identity *identity);

/*
 * For 'mcp-relay access': the "user" and "claims" that a request of that user would have, with
 * these claims added. It may add a "remark", and why the user is "unknown".
 */
void logins_describe_user(Logins *logins, Slice user, Slice claims, json_object *out);
