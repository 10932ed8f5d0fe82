/* The MCP registry of the settings, through mcp-relay-install. */
#pragma once

#include "cli/common/relay-config.h"

/* `reference` is NAME or NAME@VERSION. Gives its server.json, or logs why not. */
json_object *registry_show(const RelayConfig *relay, const char *reference);
