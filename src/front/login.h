/*
 * Who is calling: by nginx's word, a token of the relay's, or an OAuth token, in that order.
 *
 * A request is checked on its headers, before any of its body is kept. What is open is checked
 * again whenever tokens, keys or settings change, and when a token expires.
 */
#pragma once

#include "front/key-ring.h"
#include "front/oauth.h"

typedef struct Request Request;

/* What a request's login has shown. */
typedef struct Identity {
    Buffer user, claims;
    Slice credential; /* in the request's params */
    bool is_oauth;
} Identity;

typedef struct Logins {
    Tokens file;   /* those of 'mcp-relay token' */
    Token **index; /* these and the setting's, sorted by their hash */
    size_t n_tokens;
    KeyRing ring;
    Grants grants;
    List awaiting_keys; /* of Request */
    Alarm expiry;
    int64_t next_expiry;
} Logins;

int logins_init(Logins *l, const char *keys_socket);
void logins_clear(Logins *l);

/* To be called when the configuration has changed, and when `file` has. */
void logins_reconfigure(Logins *l);
void logins_update_tokens(Logins *l);

/* Returns false if it has refused, and freed, the request. That may be left waiting for keys. */
bool login_admit(Request *r);

void identity_clear(Identity *identity);
