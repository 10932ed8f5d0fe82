/* The OAuth token for one server, and those who wait for a new one. It never holds up the loop. */
#pragma once

#include "connect/login/sign-in.h"
#include "lib/base/list.h"

typedef struct Login Login;

/*
 * It borrows both arguments. The settings may have "clientId", "clientSecret", "clientKey",
 * "clientMetadataUrl", "scope", "redirectPort", "clientCredentials", "assertionFile",
 * "idTokenFile", "idpTokenUrl" and "idpClientId". NULL without memory.
 */
Login *login_new(const char *url, json_object *settings);

/* One whose tokens come from elsewhere. `ask` is called when the server has refused the latest. */
Login *login_new_supplied(const char *token, void (*ask)(void *owner), void *owner);

/* An empty one says that there will be none. */
void login_supply(Login *login, Slice token);

void login_free(Login **login);

/* See lib/oauth/grant.h. It is valid until the loop runs. */
json_object *login_grant(const Login *login);

/* Counts the changes of the token. */
unsigned login_generation(const Login *login);

typedef struct LoginWaiter {
    List node;

    /* `problem` is NULL if there is a new token. */
    void (*done)(struct LoginWaiter *waiter, TokenSource source, const char *problem);
} LoginWaiter;

typedef struct LoginNeed {
    Slice challenge; /* absent if the token is only about to expire */
    bool needs_more_scope;
    bool has_refreshed; /* and that has not helped */
    bool may_ask_person;
} LoginNeed;

/* All who ask meanwhile share one renewal. A waiter gives up by leaving its list. */
int login_renew(Login *login, const LoginNeed *need, LoginWaiter *waiter);

/* Whether the renewal that has just ended was allowed to. */
bool login_could_ask_person(const Login *login);
