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

/* Leaves it as after envelope_init(). */
void envelope_clear(Envelope *e);

/* For an envelope that is needed for a short part of its owner's life. */
Envelope *envelope_new(void);

void envelope_free(Envelope **e);

/* These fail for lack of memory only. Bad text shows in envelope_is_json(). */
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

/* What follows is for a finished envelope that is JSON. */

/* All of it, without a byte order mark or the space around it. */
Rope envelope_rope(const Envelope *e);

static inline size_t envelope_count(const Envelope *e) {
    return MIN(e->n_messages, ENVELOPE_BATCH_MAX);
}

Message envelope_message(const Envelope *e, size_t index);

/* Why this cannot be passed from a client to a server; NULL if it can. */
const char *envelope_client_fault(const Envelope *e);
