/* What a client says of itself, in "initialize" or in the _meta of a stateless request. */
#pragma once

#include "lib/mcp/message.h"

/*
 * What is kept of the params of an "initialize": only the three standard keys, since any other may
 * hold a credential. NULL if that is too large, or without memory.
 */
char *handshake_params_keep(const Message *initialize);

/* Whether the request's params say nothing that is not standard, and name no cursor. */
bool request_has_only_standard_params(const Message *request);
