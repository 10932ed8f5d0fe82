/*
 * Repairs small defects in a message whose intent is clear. The official SDKs silently drop such a
 * message, so whoever waits for it would hang.
 */
#pragma once

#include "lib/mcp/envelope.h"

/*
 * Points `m` at a repaired copy, and returns the envelope that holds it, which the caller frees.
 * Returns NULL and leaves `m` unchanged if there are no defects, or if out of memory.
 */
Envelope *message_repair(Message *m);

/* Like message_repair(), but replaces the message with `text`. NULL also if that is invalid. */
Envelope *message_rewrite(Message *m, const Buffer *text);
