/* The keys of one process: where each may go, and the forms in which it must not come back. */
#pragma once

#include "lib/contract/egress.h"

typedef struct InjectedKey {
    SecretRule rule;
    char *value, *placeholder; /* NULL while its variable is empty */
} InjectedKey;

/* A form of a key, and what a reply shows in its place. */
typedef struct Alias {
    char *real, *shown;
    size_t size; /* of `real` */
} Alias;

#define ALIASES_MAX 256

typedef struct Keyring {
    InjectedKey *keys;
    size_t n_keys;
    Alias aliases[ALIASES_MAX]; /* of earlier values too, the oldest first */
    size_t n_aliases;
} Keyring;

/* Fills a zeroed one from the lines of contract/egress.h, and from a list of NAME=VALUE. */
int keyring_init(Keyring *k, char *const *rules, char *const *env);
/* The placeholders stay as they are. */
int keyring_update(Keyring *k, char *const *env);
void keyring_clear(Keyring *k);

bool keyring_has_host(const Keyring *k, const char *host, unsigned port);

/* Takes what the buffers hold. */
int alias_init(Alias *alias, Buffer *real, Buffer *shown);
void alias_clear(Alias *alias);
