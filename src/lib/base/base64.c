#include "lib/base/base64.h"

#include <openssl/evp.h>

/* Chunk sizes for one libcrypto call. */
#define TEXT_SIZE 1024
#define BYTES_SIZE (TEXT_SIZE / 4 * 3)

static void translate(char *text, size_t size, const char from[static 2], const char to[static 2]) {
    for (size_t i = 0; i < size; i++)
        if (text[i] == from[0] || text[i] == from[1])
            text[i] = to[text[i] == from[1]];
}

static size_t size_without_padding(const char *text, size_t size) {
    while (size > 0 && text[size - 1] == '=')
        size--;
    return size;
}

void base64_encode(Buffer *out, Slice bytes, Base64 kind) {
    while (bytes.size > 0) {
        Slice piece = slice_take(&bytes, BYTES_SIZE);
        char text[TEXT_SIZE + 1];
        size_t size =
            (size_t)EVP_EncodeBlock((uint8_t *)text, (const uint8_t *)piece.data, (int)piece.size);

        if (kind == BASE64_URL) {
            translate(text, size, "+/", "-_");
            size = size_without_padding(text, size);
        }
        buffer_append(out, (Slice){text, size});
    }
}

bool base64_decode(Slice text, Base64 kind, Buffer *out) {
    AUTO_BUFFER Buffer again = {0};
    size_t start = out->size;

    for (Slice rest = text; rest.size > 0;) {
        Slice piece = slice_take(&rest, TEXT_SIZE);
        char padded[TEXT_SIZE], bytes[BYTES_SIZE];

        memset(padded, '=', sizeof padded);
        slice_copy_to(padded, piece);
        translate(padded, piece.size, "-_", "+/");

        size_t size = size_without_padding(padded, piece.size) * 3 / 4;
        if (EVP_DecodeBlock((uint8_t *)bytes, (uint8_t *)padded, (int)((piece.size + 3) / 4 * 4)) <
            (int)size)
            return false;
        buffer_append(out, (Slice){bytes, size});
    }

    /* libcrypto tolerates spaces, stray padding and spare bits, so re-encode and compare. */
    base64_encode(&again, slice_skip(buffer_slice(out), start), kind);
    return !out->failed && slice_equal(buffer_slice(&again), text);
}
