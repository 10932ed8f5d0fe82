/* Fetches an issuer's keys through its metadata, with libcurl. Blocks. */
#pragma once

#include "lib/base/buffer.h"

typedef struct KeysWanted {
    const char *issuer;
    const char *jwks_url, *ca_file; /* "" if not given */
} KeysWanted;

/* Returns true if `keys` now holds a JWK set. Otherwise `problem` says why. */
bool fetch_keys(const KeysWanted *wanted, Buffer *keys, Buffer *problem);
