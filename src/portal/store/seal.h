/* Authenticated encryption of a text, with XChaCha20-Poly1305. The result is in base64. */
#pragma once

#include <stdint.h>

#define SEAL_KEY_SIZE 32

/* A sealed text opens only with the context that it was sealed with. NULL if it does not. */
const char *seal(const uint8_t key[static SEAL_KEY_SIZE], const char *text, const char *context);
const char *seal_open(const uint8_t key[static SEAL_KEY_SIZE], const char *sealed,
                      const char *context);
