/* What check says of npx and uvx entries. */
#pragma once

#include "cli/setup.h"

void package_check(Setup *setup);

/* Prints a line on how it is run, if it is one. */
void package_describe(const ServerConfig *server);
