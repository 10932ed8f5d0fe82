/* An issuer's public keys (RFC 7517), and signature verification: RS*, PS*, ES* and EdDSA. */
#pragma once

#include "lib/base/slice.h"

#define JWK_SET_MAX 64

typedef struct Jwk Jwk;

/* A zeroed JwkSet is empty. */
typedef struct JwkSet {
    Jwk *keys[JWK_SET_MAX];
    size_t count;
} JwkSet;

/* Fills an empty set. Skips keys that are weak, of unsupported types or not for signatures. */
void jwk_set_parse(Slice text, JwkSet *set);
void jwk_set_clear(JwkSet *set);

typedef enum JwkVerdict {
    JWK_VALID,
    JWK_BAD_ALGORITHM,
    JWK_UNKNOWN_KEY,
    JWK_BAD_SIGNATURE,
} JwkVerdict;

/* `algorithm` and `key_id` are JSON values from the token's header. With no id, tries all keys. */
JwkVerdict jwk_set_verify(const JwkSet *set, Slice algorithm, Slice key_id, Slice token);
