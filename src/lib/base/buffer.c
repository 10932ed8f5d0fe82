#include "lib/base/buffer.h"

#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>

static size_t memory_in_use;

size_t buffer_memory_in_use(void) {
    return memory_in_use;
}

void *counted_malloc(size_t size) {
    void *pointer = malloc(size);

    memory_in_use += malloc_usable_size(pointer);
    return pointer;
}

void counted_free(void *pointer) {
    memory_in_use -= malloc_usable_size(pointer);
    free(pointer);
}

/* Makes room for `extra` more bytes and the NUL. */
static bool buffer_reserve(Buffer *b, size_t extra) {
    if (b->failed)
        return false;
    if (b->data && extra < b->capacity - b->size)
        return true;

    size_t capacity = MAX(b->size + extra + 1, MAX(b->capacity + b->capacity / 2, 128));
    char *data = extra < SIZE_MAX / 4 ? realloc(b->data, capacity) : NULL;
    if (!data) {
        b->failed = true;
        return false;
    }
    memory_in_use += capacity - b->capacity;
    b->data = data;
    b->capacity = capacity;
    return true;
}

void buffer_append(Buffer *b, Slice bytes) {
    if (!buffer_reserve(b, bytes.size))
        return;
    slice_copy_to(b->data + b->size, bytes);
    b->size += bytes.size;
    b->data[b->size] = '\0';
}

void buffer_append_char(Buffer *b, char c) {
    buffer_append(b, (Slice){&c, 1});
}

void buffer_printf(Buffer *b, const char *format, ...) {
    size_t needed = 0;

    while (buffer_reserve(b, needed)) {
        va_list arguments;

        va_start(arguments, format);
        int size = vsnprintf(b->data + b->size, b->capacity - b->size, format, arguments);
        va_end(arguments);

        if (size >= 0 && (size_t)size < b->capacity - b->size) {
            b->size += size;
            return;
        }
        b->data[b->size] = '\0';
        b->failed = size < 0;
        needed = size;
    }
}

int buffer_read_fd(Buffer *b, int fd, size_t limit) {
    while (buffer_reserve(b, 4 * KIB)) {
        ssize_t size = read(fd, b->data + b->size, b->capacity - b->size - 1);

        b->size += MAX(size, 0);
        b->data[b->size] = '\0';
        if (size == 0)
            return 0;
        if (size < 0 && errno != EINTR)
            return -errno;
        if (b->size > limit)
            return -EFBIG;
    }
    return -ENOMEM;
}

void buffer_reset(Buffer *b) {
    b->size = 0;
    b->failed = false;
    if (b->data)
        b->data[0] = '\0';
}

void buffer_clear(Buffer *b) {
    memory_in_use -= b->capacity;
    free(b->data);
    *b = (Buffer){0};
}

char *buffer_take(Buffer *b) {
    buffer_append(b, SLICE(""));

    char *string = b->failed ? NULL : TAKE_PTR(b->data);
    buffer_clear(b);
    return string;
}

Blob *blob_new(void) {
    Blob *blob = calloc(1, sizeof *blob);

    return blob ? blob_ref(blob) : NULL;
}

Blob *blob_ref(Blob *blob) {
    blob->references++;
    return blob;
}

void blob_unref(Blob **blob) {
    Blob *dropped = TAKE_PTR(*blob);

    if (!dropped || --dropped->references > 0)
        return;
    buffer_clear(&dropped->buffer);
    free(dropped);
}

int blob_append(Blob **blob, Slice bytes) {
    if (!*blob && !(*blob = blob_new()))
        return -ENOMEM;
    buffer_append(&(*blob)->buffer, bytes);
    return (*blob)->buffer.failed ? -ENOMEM : 0;
}
