/* A server's settings for people's own credentials: ${user.NAME}, `credentials` and `oauth`. */
#pragma once

#include "lib/config/server-config.h"

/* To be called after the server's other settings. Sets `server->personal` to its entry among the
 * portal's "servers" (see contract/portal.h), if it needs user credentials. */
void personal_config_read(Document *d, const ConfigMember *entry, ServerConfig *server);
