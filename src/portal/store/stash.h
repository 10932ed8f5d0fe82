/*
 * What one request leaves for a later one of the same browser, such as a new token to show. Each
 * value is found by a secret and encrypted with it, so the database alone reveals none of them.
 */
#pragma once

#include "lib/json/json-tree.h"

/* Stores an empty object, unless the secret has a value. Returns true if it had none. */
bool stash_claim(const char *secret, int64_t seconds);
/* At the limit, evicts the owner's oldest. */
void stash_put(const char *secret, const char *owner, json_object *value, int64_t seconds);
/* Returns NULL if there is none. */
json_object *stash_get(const char *secret);
void stash_drop(const char *secret);
void stash_expire(void);
