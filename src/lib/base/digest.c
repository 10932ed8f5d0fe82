#include "lib/base/digest.h"

/* The EVP interface would first load a provider, which costs each daemon megabytes. */
#define OPENSSL_API_COMPAT 10101
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "lib/base/text.h"

Digest digest_of(Slice bytes) {
    SHA256_CTX context;
    Digest digest;

    SHA256_Init(&context);
    SHA256_Update(&context, bytes.data, bytes.size);
    SHA256_Final(digest.bytes, &context);
    return digest;
}

Digest digest_of_list(const Slice *values, size_t n_values) {
    SHA256_CTX context;
    Digest digest;

    SHA256_Init(&context);
    for (size_t i = 0; i < n_values; i++) {
        uint32_t size = (uint32_t)values[i].size;

        SHA256_Update(&context, &size, sizeof size);
        SHA256_Update(&context, values[i].data, size);
    }
    SHA256_Final(digest.bytes, &context);
    return digest;
}

bool digest_equal(const Digest *a, const Digest *b) {
    return CRYPTO_memcmp(a, b, sizeof *a) == 0;
}

uint64_t digest_key(const Digest *digest) {
    uint64_t key;

    memcpy(&key, digest, sizeof key);
    return key;
}

Slice digest_format(const Digest *digest, DigestText *storage) {
    return hex_format(digest_slice(digest), storage->text);
}

bool digest_parse(Slice text, Digest *digest) {
    return text.size == 2 * sizeof *digest && hex_parse(text, digest);
}
