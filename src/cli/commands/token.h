/* mcp-relay token. */
#pragma once

#include "cli/common/arguments.h"

/* In the relay that the arguments name. It is no failure if there is none. */
bool token_revoke_all_of(const Arguments *arguments, const char *user);
