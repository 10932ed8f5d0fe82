/* The part of 'mcp-relay check' that covers npx and uvx entries. */
#pragma once

#include "cli/common/relay-config.h"

void package_check(RelayConfig *relay);

/* For an npx or uvx entry, prints a line on how it is run. */
void package_describe(const ServerConfig *server);
