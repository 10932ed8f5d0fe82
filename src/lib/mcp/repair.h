/*
 * Mends the slips in a message whose intent is clear. The official SDKs drop such a message in
 * silence, so whoever waits for it would hang.
 */
#pragma once

#include "lib/mcp/envelope.h"

/*
 * If it has any, `m` is pointed at a mended copy, and the caller frees the envelope that this
 * returns. Otherwise, or without memory, it stays as it is and this gives NULL.
 */
Envelope *message_repair(Message *m);

/* The same with any text that is to stand for the message. */
Envelope *message_rewrite(Message *m, const Buffer *text);
