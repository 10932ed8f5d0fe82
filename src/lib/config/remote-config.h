/* Reads an entry with a URL. It is served like any other, with mcp-relay-connect as its command. */
#pragma once

#include "lib/config/server-config.h"
#include "lib/config/settings.h"

/* Returns true for keys that remote_config_read() handles, and for those that only clients use. */
bool remote_config_has_key(const ConfigMember *member);

/* Call after reading the server's other settings. */
void remote_config_read(Document *d, const ConfigMember *entry, ServerConfig *server);

/* The keys that only an entry with a URL has. */
extern const Setting remote_settings[];
