/*
 * Puts a tool's definition or result into a form that a client with a session takes. The official
 * ones refuse a whole list over one odd schema.
 */
#pragma once

#include "lib/mcp/envelope.h"

/* As message_repair(). `handshake` is the client's, and may be absent. */
Envelope *legacy_result_repair(Message *reply, Method method, bool from_modern, Slice handshake);
