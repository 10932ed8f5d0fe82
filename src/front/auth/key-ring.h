/*
 * The OAuth issuer's keys, as last fetched by mcp-relay-keys. They are fetched at startup, every
 * hour, and (at most once in ten seconds) when a token names an unknown key. A failed fetch leaves
 * the current keys in use.
 */
#pragma once

#include "lib/auth/jwk.h"
#include "lib/base/backoff.h"
#include "lib/base/channel.h"
#include "lib/base/timer.h"
#include "lib/config/auth-config.h"

typedef struct KeyRing {
    const char *socket; /* of mcp-relay-keys, or NULL */
    const OauthConfig *config;
    Digest source; /* digest of the issuer and the JWKS URL */
    JwkSet keys;
    Digest text; /* digest of the key set as received */

    /* Called when a fetch has ended or `timeout` has expired. `changed`: the keys are new. */
    void (*fetched)(struct KeyRing *ring, bool changed);
    Channel channel;
    Buffer reply;
    bool wants_cached, complained;
    usec_t next_on_demand;
    Backoff backoff;
    Alarm next;    /* the next fetch, or the deadline of the current one */
    Alarm timeout; /* set while requests should wait for the current fetch */
} KeyRing;

int key_ring_init(KeyRing *ring, const char *socket, void (*fetched)(KeyRing *ring, bool changed));
void key_ring_clear(KeyRing *ring);

/* The configuration is borrowed until the next call. */
void key_ring_configure(KeyRing *ring, const OauthConfig *config);

/* Requests a fetch for an unknown key. Returns true if `fetched` will be called soon. */
bool key_ring_request_refresh(KeyRing *ring);
