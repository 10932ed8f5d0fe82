/* A reply from what a server has said earlier, in the era of whoever asks now. */
#pragma once

#include "protocol/mcp/envelope.h"
#include "protocol/mcp/splice.h"

typedef struct Remembered {
    bool is_modern; /* the server was spoken to in 2026-07-28 */
    bool is_shared; /* the handshake was the relay's own, and not this client's */
    Slice greeting; /* the result of "initialize" or server/discover */
    Slice list;     /* that of the list which is asked for; absent if the server has none */
} Remembered;

/*
 * For "initialize", server/discover or a list. Points `reply` at a message, and returns what that
 * lies in; NULL without memory. `handshake` is the client's, and may be absent.
 */
Envelope *remembered_make_reply(const Remembered *r, const Message *request, Slice handshake,
                                Message *reply);

/* Gives that reply the request's id, and what a stateless client needs. Returns its code, or 0. */
int remembered_edit_reply(const Remembered *r, const Message *request, Splice *reply);
