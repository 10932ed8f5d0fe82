/* base64 (RFC 4648), through libcrypto. */
#pragma once

#include "lib/base/buffer.h"

/* The second has the alphabet for URLs, and no padding. */
typedef enum Base64 { BASE64_PADDED, BASE64_URL } Base64;

void base64_encode(Buffer *out, Slice bytes, Base64 kind);

/* Takes only what base64_encode() would write, so each value has one spelling. */
bool base64_decode(Slice text, Base64 kind, Buffer *out);
