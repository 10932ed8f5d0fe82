/*
 * The keys of one process: the hosts that each may go to, and the encodings of it that must be
 * redacted from responses.
 */
#pragma once

#include "lib/contract/egress.h"

typedef struct InjectedKey {
    SecretRule rule;
    char *value, *placeholder; /* NULL while its variable is empty */
} InjectedKey;

/* One encoding of a key, and what replaces it in a response. */
typedef struct Alias {
    char *real, *shown;
    size_t size; /* of `real` */
} Alias;

#define ALIASES_MAX 256

typedef struct Keyring {
    InjectedKey *keys;
    size_t n_keys;
    Alias aliases[ALIASES_MAX]; /* also of earlier values; the oldest first */
    size_t n_aliases;
} Keyring;

/* Fills a zeroed Keyring from SecretRule lines (lib/contract/egress.h) and a NAME=VALUE list. */
int keyring_init(Keyring *k, char *const *rules, char *const *env);
/* Takes new key values from `env`. The placeholders do not change. */
int keyring_update(Keyring *k, char *const *env);
void keyring_clear(Keyring *k);

bool keyring_has_host(const Keyring *k, const char *host, unsigned port);

/* Takes ownership of the buffers' contents. */
int alias_init(Alias *alias, Buffer *real, Buffer *shown);
void alias_clear(Alias *alias);
