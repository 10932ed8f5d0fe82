/* Finds `rules` that cannot do what they say, since the server has no such tool or argument. */
#pragma once

#include "lib/config/server-config.h"

/* Writes a line for each finding. `tools` is the JSON array that the server has listed. */
void rules_check_tools(Buffer *lines, const ServerConfig *server, Slice tools);
