/*
 * A POST body or a server's line: one message or a batch, scanned as its bytes arrive. Line breaks
 * between tokens become spaces, so that each message is one line.
 */
#pragma once

#include "lib/mcp/message.h"

#define ENVELOPE_BATCH_MAX 1024

typedef struct Envelope {
    Blob *blob;
    size_t n_messages;
    Buffer batch;         /* a JsonMatches for each of the first ENVELOPE_BATCH_MAX elements */
    uint64_t seen_beyond; /* the fields that occur in the elements after those */
    Message first;        /* classified once, when it is finished */
    JsonScanner scanner;
} Envelope;

void envelope_init(Envelope *e);

/* Frees the contents and resets the envelope for reuse. */
void envelope_clear(Envelope *e);

/* For an envelope that is needed for a short part of its owner's life. */
Envelope *envelope_new(void);

void envelope_free(Envelope **e);

/* These fail only if out of memory. Check envelope_is_json() for invalid text. */
int envelope_feed(Envelope *e, Slice bytes);
int envelope_finish(Envelope *e);

static inline size_t envelope_size(const Envelope *e) {
    return blob_slice(e->blob).size;
}

static inline bool envelope_is_json(const Envelope *e) {
    return !e->scanner.fault;
}

static inline bool envelope_is_batch(const Envelope *e) {
    return e->scanner.is_array;
}

/* The functions below require a finished envelope that holds valid JSON. */

/* The whole text, without byte order mark or surrounding whitespace. */
Rope envelope_rope(const Envelope *e);

static inline size_t envelope_count(const Envelope *e) {
    return MIN(e->n_messages, ENVELOPE_BATCH_MAX);
}

Message envelope_message(const Envelope *e, size_t index);

/* Returns why a client's envelope must not be forwarded to a server, or NULL if it may be. */
const char *envelope_client_fault(const Envelope *e);
