/* An entry with a URL. It is served as one more command, which is mcp-relay-connect. */
#pragma once

#include "lib/config/server-config.h"

/* The keys that remote_config_read() deals with, and those that only clients know. */
bool remote_config_has_key(const ConfigMember *member);

/* For a server that has had its other settings. */
void remote_config_read(Document *d, const ConfigMember *entry, ServerConfig *server);
