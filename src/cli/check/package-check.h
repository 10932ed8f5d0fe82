/* What check says of npx and uvx entries. */
#pragma once

#include "cli/common/relay-config.h"

void package_check(RelayConfig *relay);

/* Prints a line on how it is run, if it is one. */
void package_describe(const ServerConfig *server);
