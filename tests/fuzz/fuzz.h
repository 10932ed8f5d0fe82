/* What the libFuzzer targets share. Each is one file, with its seeds in corpus/ under its name. */
#pragma once

#include <assert.h>

#include "lib/base/buffer.h"

static void fuzz(Slice input);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz((Slice){(const char *)data, size});
    return 0;
}

/* The size of the pieces in which to feed the input a second time. */
static inline size_t piece_size(Slice input) {
    return 1 + input.size % 7;
}

static inline bool same_bytes(const Buffer *a, const Buffer *b) {
    return slice_equal(buffer_slice(a), buffer_slice(b));
}
