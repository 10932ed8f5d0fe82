/* A reply from what a server has said earlier, in the era of whoever asks now. */
#pragma once

#include "lib/mcp/envelope.h"
#include "lib/mcp/splice.h"

typedef struct CachedLists {
    bool is_modern;    /* the server was spoken to in 2026-07-28 */
    bool is_shared;    /* the handshake was the relay's own, and not this client's */
    Slice init_result; /* the result of "initialize" or server/discover */
    Slice list;        /* that of the list which is asked for; absent if the server has none */
} CachedLists;

/*
 * For "initialize", server/discover or a list. Points `reply` at a message, and returns what that
 * lies in; NULL without memory. `handshake` is the client's, and may be absent.
 */
Envelope *cached_reply_make(const CachedLists *r, const Message *request, Slice handshake,
                            Message *reply);

/* Gives that reply the request's id, and what a stateless client needs. Returns its code, or 0. */
int cached_reply_edit(const CachedLists *r, const Message *request, Splice *reply);
