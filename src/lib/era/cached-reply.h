/* Builds a reply from the list cache, translated to the era of the client that asks. */
#pragma once

#include "lib/mcp/envelope.h"
#include "lib/mcp/splice.h"

typedef struct CachedLists {
    bool is_modern;    /* the results are in 2026-07-28 */
    bool is_shared;    /* the handshake was the relay's own, and not this client's */
    Slice init_result; /* the result of "initialize" or server/discover */
    Slice list;        /* the requested list's result; absent if the server has no such list */
} CachedLists;

/*
 * Builds the reply to "initialize", server/discover or a list request. Points `reply` at it and
 * returns the envelope that holds it, or NULL if out of memory. `handshake` is the client's, and
 * may be absent.
 */
Envelope *cached_reply_make(const CachedLists *r, const Message *request, Slice handshake,
                            Message *reply);

/* Adds the request's id, and the fields a stateless client needs. Returns the error code, or 0. */
int cached_reply_edit(const CachedLists *r, const Message *request, Splice *reply);
