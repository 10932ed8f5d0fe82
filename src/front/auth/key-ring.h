/*
 * The issuer's keys, as mcp-relay-keys has last fetched them. They are fetched at the start, every
 * hour, and when a token names an unknown one, but that at most once in ten seconds. A fetch that
 * fails leaves the keys as they are.
 */
#pragma once

#include "lib/auth/jwk.h"
#include "lib/base/backoff.h"
#include "lib/base/channel.h"
#include "lib/base/timer.h"
#include "lib/config/auth-config.h"

typedef struct KeyRing {
    const char *socket; /* NULL if there is no helper */
    const OauthConfig *config;
    Digest source; /* of the settings that say where the keys are */
    JwkSet keys;
    Digest text; /* of the keys as they came */

    /* Called when a fetch has ended or has taken long. `changed` says that the keys have. */
    void (*fetched)(struct KeyRing *ring, bool changed);
    Channel channel;
    Buffer reply;
    bool wants_cached, complained;
    usec_t next_on_demand;
    Backoff backoff;
    Alarm next;    /* the next fetch, or the deadline of the one that is under way */
    Alarm timeout; /* set for as long as that is worth waiting for */
} KeyRing;

int key_ring_init(KeyRing *ring, const char *socket, void (*fetched)(KeyRing *ring, bool changed));
void key_ring_clear(KeyRing *ring);

/* The configuration is borrowed until the next call. */
void key_ring_configure(KeyRing *ring, const OauthConfig *config);

/* For an unknown key. Says whether a fetch is under way, so that `fetched` will be called soon. */
bool key_ring_ask_for_more(KeyRing *ring);
