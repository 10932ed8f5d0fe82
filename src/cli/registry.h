/* The MCP registry of the settings, through mcp-relay-registry. */
#pragma once

#include "cli/setup.h"

/* `reference` is NAME or NAME@VERSION. Gives its server.json, or logs why not. */
json_object *registry_show(const Setup *setup, const char *reference);
