/* Signs JSON Web Tokens with libjose. A key is the text of a private JWK; the caller frees it. */
#pragma once

#include "lib/base/buffer.h"

/* Generates an ES256 key. */
char *jws_key_generate(void);

/* Returns NULL unless `pem` is an unencrypted RSA or EC private key. */
char *jws_key_from_pem(Slice pem);

/* Appends the compact form. `type` is the header's "typ"; `shows_key` adds the public "jwk". */
void jws_sign(Buffer *out, const char *key, const char *type, bool shows_key, Slice claims);
