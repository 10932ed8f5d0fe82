#include "lib/base/queue.h"

/* Below this size, copying is cheaper than a separate segment. */
#define REFERENCE_MIN 512

/* With its header, the first segment still comes from malloc's per-thread cache. */
#define STORAGE_MIN ((size_t)960)
#define STORAGE_MAX (16 * KIB)

struct Segment {
    Segment *next;
    Blob *blob; /* NULL when the bytes are in `storage` */
    Slice bytes;
    size_t room; /* free storage after the bytes */
    char storage[];
};

static Segment *queue_add_segment(Queue *q, size_t room) {
    Segment *s = q->failed ? NULL : counted_malloc(sizeof *s + room);

    if (!s) {
        q->failed = true;
        return NULL;
    }
    *s = (Segment){.bytes = {s->storage, 0}, .room = room};
    *(q->tail ? &q->tail->next : &q->head) = s;
    q->tail = s;
    return s;
}

void queue_append(Queue *q, Slice bytes) {
    Segment *s = q->tail;

    if (bytes.size == 0 || q->failed)
        return;
    if (!s || s->room < bytes.size) {
        /* A blob reference is usually followed by just a frame header and another reference. */
        size_t room = s && s->blob ? 64 : MIN(MAX(q->size, STORAGE_MIN), STORAGE_MAX);

        if (!(s = queue_add_segment(q, MAX(room, bytes.size))))
            return;
    }
    slice_copy_to(s->storage + (s->bytes.data - s->storage) + s->bytes.size, bytes);
    s->bytes.size += bytes.size;
    s->room -= bytes.size;
    q->size += bytes.size;
}

static void queue_append_shared(Queue *q, Slice bytes, Blob *blob) {
    if (!blob || bytes.size < REFERENCE_MIN ||
        (uintptr_t)bytes.data - (uintptr_t)blob->buffer.data >= blob->buffer.size) {
        queue_append(q, bytes);
        return;
    }

    Segment *s = queue_add_segment(q, 0);
    if (!s)
        return;
    s->blob = blob_ref(blob);
    s->bytes = bytes;
    q->size += bytes.size;
}

void queue_append_rope(Queue *q, const Rope *rope, size_t offset, size_t size) {
    /* Limits count the queued bytes, so those must not keep a much larger blob alive. */
    Blob *blob = rope->size >= blob_slice(rope->blob).size / 2 ? rope->blob : NULL;

    for (size_t i = 0; i < rope->n_parts && size > 0; i++) {
        Slice part = slice_head(slice_skip(rope->parts[i], offset), size);

        offset -= MIN(offset, rope->parts[i].size);
        size -= part.size;
        queue_append_shared(q, part, blob);
    }
}

void queue_move(Queue *to, Queue *from, size_t size) {
    to->failed |= from->failed;
    while (size > 0 && from->head) {
        Slice part = slice_head(from->head->bytes, size);

        queue_append_shared(to, part, from->head->blob);
        queue_consume(from, part.size);
        size -= part.size;
    }
}

void queue_peek(const Queue *q, void *destination, size_t size) {
    char *at = destination;

    for (const Segment *s = q->head; s && size > 0; s = s->next) {
        Slice part = slice_head(s->bytes, size);

        slice_copy_to(at, part);
        at += part.size;
        size -= part.size;
    }
}

size_t queue_fill_iovec(const Queue *q, struct iovec *iov, size_t n_iov) {
    size_t n = 0;

    for (const Segment *s = q->head; s && n < n_iov; s = s->next)
        iov[n++] = (struct iovec){(void *)s->bytes.data, s->bytes.size};
    return n;
}

void queue_consume(Queue *q, size_t size) {
    while (size > 0 && q->head) {
        Segment *s = q->head;
        size_t taken = slice_take(&s->bytes, size).size;

        size -= taken;
        q->size -= taken;
        if (s->bytes.size > 0)
            return;

        if (!(q->head = s->next))
            q->tail = NULL;
        blob_unref(&s->blob);
        counted_free(s);
    }
}

void queue_clear(Queue *q) {
    queue_consume(q, q->size);
    q->failed = false;
}
