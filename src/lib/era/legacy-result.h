/*
 * Rewrites a tool's definition or result into a form that a legacy client accepts. The official
 * clients reject a whole list because of one unusual schema.
 */
#pragma once

#include "lib/mcp/envelope.h"

/* As message_repair(). `handshake` is the client's, and may be absent. */
Envelope *legacy_result_repair(Message *reply, Method method, bool from_modern, Slice handshake);
