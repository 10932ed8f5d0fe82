/* A client's version, capabilities and info, from "initialize" or a stateless request's _meta. */
#pragma once

#include "lib/mcp/message.h"

/*
 * Returns a copy of the "initialize" params with only the three standard keys, since any other may
 * hold a credential. Returns NULL if the copy is too large, or if out of memory.
 */
char *handshake_params_keep(const Message *initialize);

/* Returns true if the request's params have only standard keys, and no cursor. */
bool request_has_only_standard_params(const Message *request);
