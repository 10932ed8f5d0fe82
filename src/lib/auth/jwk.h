/* An issuer's public keys (RFC 7517), and signatures by RS256, PS256, ES256 and EdDSA. */
#pragma once

#include "lib/base/slice.h"

#define JWK_SET_MAX 64

typedef struct Jwk Jwk;

/* A zeroed one is empty. */
typedef struct JwkSet {
    Jwk *keys[JWK_SET_MAX];
    size_t count;
} JwkSet;

/* Fills an empty set. Keys that are weak, of other kinds or not for signatures are left out. */
void jwk_set_parse(Slice text, JwkSet *set);
void jwk_set_clear(JwkSet *set);

typedef enum JwkVerdict {
    JWK_VALID,
    JWK_BAD_ALGORITHM,
    JWK_UNKNOWN_KEY,
    JWK_BAD_SIGNATURE,
} JwkVerdict;

/* `algorithm` and `key_id` are JSON values from the token's header. With no id, any key may do. */
JwkVerdict jwk_set_verify(const JwkSet *set, Slice algorithm, Slice key_id, Slice token);
