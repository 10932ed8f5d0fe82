/* Signs JSON Web Tokens, with libjose. A key is the text of a private JWK, which the caller frees.
 */
#pragma once

#include "lib/base/buffer.h"

/* For ES256. */
char *jws_key_generate(void);

/* NULL unless it is an RSA or EC private key with no password. */
char *jws_key_from_pem(Slice pem);

/* Appends the compact form. `type` is the header's; with `shows_key` that has the public key too.
 */
void jws_sign(Buffer *out, const char *key, const char *type, bool shows_key, Slice claims);
