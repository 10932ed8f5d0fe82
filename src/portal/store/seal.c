#include "portal/store/seal.h"

#include <sodium.h>

#include "lib/base/base64.h"
#include "lib/db/db.h"

#define NONCE_SIZE crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
#define TAG_SIZE crypto_aead_xchacha20poly1305_ietf_ABYTES

const char *seal(const uint8_t key[static SEAL_KEY_SIZE], const char *text, const char *context) {
    size_t size = NONCE_SIZE + strlen(text) + TAG_SIZE;
    uint8_t *bytes = (uint8_t *)scratch_take(malloc(size));
    Buffer sealed = {0};

    if (!bytes)
        db_fatal("out of memory");
    randombytes_buf(bytes, NONCE_SIZE);
    crypto_aead_xchacha20poly1305_ietf_encrypt(bytes + NONCE_SIZE, NULL, (const uint8_t *)text,
                                               strlen(text), (const uint8_t *)context,
                                               strlen(context), NULL, bytes, key);
    base64_encode(&sealed, (Slice){(char *)bytes, size}, BASE64_PADDED);
    return scratch_take_buffer(&sealed);
}

const char *seal_open(const uint8_t key[static SEAL_KEY_SIZE], const char *sealed,
                      const char *context) {
    AUTO_BUFFER Buffer bytes = {0};

    if (!base64_decode(slice_of(sealed), BASE64_PADDED, &bytes) ||
        bytes.size < NONCE_SIZE + TAG_SIZE)
        return NULL;

    uint8_t *nonce = (uint8_t *)bytes.data, *text = (uint8_t *)scratch_take(calloc(1, bytes.size));
    return text && crypto_aead_xchacha20poly1305_ietf_decrypt(
                       text, NULL, NULL, nonce + NONCE_SIZE, bytes.size - NONCE_SIZE,
                       (const uint8_t *)context, strlen(context), nonce, key) == 0
               ? (const char *)text
               : NULL;
}
