/* SHA-256, from libcrypto. */
#pragma once

#include "lib/base/slice.h"

typedef struct Digest {
    uint8_t bytes[32];
} Digest;

typedef struct DigestText {
    char text[65];
} DigestText;

Digest digest_of(Slice bytes);

/* Hashes several values with their lengths, so that different lists never give the same input. */
Digest digest_of_list(const Slice *values, size_t n_values);

/* Compares in constant time. */
bool digest_equal(const Digest *a, const Digest *b);

/* A zeroed Digest means "none". */
static inline bool digest_is_zero(const Digest *digest) {
    return digest_equal(digest, &(Digest){{0}});
}

static inline Slice digest_slice(const Digest *digest) {
    return (Slice){(const char *)digest, sizeof *digest};
}

/* Returns a key for a Table. */
uint64_t digest_key(const Digest *digest);

Slice digest_format(const Digest *digest, DigestText *storage);
bool digest_parse(Slice text, Digest *digest);
