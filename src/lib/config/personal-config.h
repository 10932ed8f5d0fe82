/* A server's settings for user credentials: ${user.NAME}, `credentials` and `oauth`. */
#pragma once

#include "lib/config/server-config.h"
#include "lib/config/settings.h"

/*
 * Call after reading the server's other settings. If the server needs user credentials, sets
 * `server->personal` to its entry in the portal's "servers" (see contract/portal.h).
 */
void personal_config_read(Document *d, const ConfigMember *entry, ServerConfig *server);

extern const SettingType type_credentials, type_account;
