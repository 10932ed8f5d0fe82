/*
 * A queue of bytes waiting to be written. Small pieces are copied and coalesced; large ones are
 * referenced in their Blob. An allocation failure is sticky: the queue then has a gap, and its
 * owner must abort the stream. A zeroed Queue is empty, and an empty Queue holds no memory.
 */
#pragma once

#include <sys/uio.h>

#include "lib/base/rope.h"

typedef struct Segment Segment;

typedef struct Queue {
    Segment *head, *tail;
    size_t size;
    bool failed;
} Queue;

void queue_append(Queue *q, Slice bytes);

/* Appends `size` bytes of the rope, beginning at `offset`. */
void queue_append_rope(Queue *q, const Rope *rope, size_t offset, size_t size);

void queue_move(Queue *to, Queue *from, size_t size);
void queue_peek(const Queue *q, void *destination, size_t size);
size_t queue_fill_iovec(const Queue *q, struct iovec *iov, size_t n_iov);
void queue_consume(Queue *q, size_t size);
void queue_clear(Queue *q);
