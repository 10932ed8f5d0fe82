/* Queries the configured MCP registry, through mcp-relay-install. */
#pragma once

#include "cli/common/relay-config.h"

/* `reference` is NAME or NAME@VERSION. Returns its server.json, or NULL after logging why. */
json_object *registry_show(const RelayConfig *relay, const char *reference);
