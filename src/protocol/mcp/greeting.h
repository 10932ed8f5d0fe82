/* What a client says of itself, in "initialize" or in the _meta of a stateless request. */
#pragma once

#include "protocol/mcp/message.h"

#define OWN_INFO "{\"name\":\"" PACKAGE_NAME "\",\"version\":\"" PACKAGE_VERSION "\"}"

/*
 * What is kept of the params of an "initialize": only the three standard keys, since any other may
 * hold a credential. NULL if that is too large, or without memory.
 */
char *greeting_keep(const Message *initialize);

/* Whether the request's params say nothing that is not standard, and name no cursor. */
bool greeting_is_all_it_says(const Message *request);
