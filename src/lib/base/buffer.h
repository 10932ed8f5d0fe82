/*
 * A growable byte buffer. An allocation failure is sticky: later appends do nothing, so a writer
 * checks `failed` once, at the end. The content is always followed by a NUL. A zeroed Buffer is
 * empty.
 */
#pragma once

#include "lib/base/slice.h"

typedef struct Buffer {
    char *data;
    size_t size, capacity;
    bool failed;
} Buffer;

void buffer_append(Buffer *b, Slice bytes);
void buffer_append_char(Buffer *b, char c);
void buffer_printf(Buffer *b, const char *format, ...) PRINTF_LIKE(2, 3);

/* Reads a blocking descriptor to EOF and appends the data. Returns -EFBIG beyond `limit` bytes. */
int buffer_read_fd(Buffer *b, int fd, size_t limit);

/* Empties the buffer and keeps its memory. */
void buffer_reset(Buffer *b);
void buffer_clear(Buffer *b);

/* Returns the content as a string that the caller frees, or NULL if an append failed. */
char *buffer_take(Buffer *b);

static inline Slice buffer_slice(const Buffer *b) {
    return (Slice){b->data, b->size};
}

static inline const char *buffer_string(const Buffer *b) {
    return b->data ? b->data : "";
}

/* The bytes held by all Buffers and by counted_malloc(). Memory limits are checked against it. */
size_t buffer_memory_in_use(void);
void *counted_malloc(size_t size);
void counted_free(void *pointer);

#define AUTO_BUFFER CLEANUP(buffer_clear)

/* A reference-counted buffer, so that queues can point into a large message without copying it. */
typedef struct Blob {
    Buffer buffer;
    size_t references;
} Blob;

Blob *blob_new(void);
Blob *blob_ref(Blob *blob);
void blob_unref(Blob **blob);

/* Appends to *blob, creating it if it is NULL. The blob must not be shared yet. */
int blob_append(Blob **blob, Slice bytes);

static inline Slice blob_slice(const Blob *blob) {
    return blob ? buffer_slice(&blob->buffer) : SLICE_NONE;
}
