/* base64 (RFC 4648), through libcrypto. */
#pragma once

#include "lib/base/buffer.h"

/* BASE64_URL uses the URL-safe alphabet and no padding. */
typedef enum Base64 { BASE64_PADDED, BASE64_URL } Base64;

void base64_encode(Buffer *out, Slice bytes, Base64 kind);

/* Accepts only what base64_encode() would write, so each value has exactly one encoding. */
bool base64_decode(Slice text, Base64 kind, Buffer *out);
