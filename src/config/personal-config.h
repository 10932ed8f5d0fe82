/* A server's settings for people's own credentials: ${user.NAME}, `credentials` and `oauth`. */
#pragma once

#include "config/server-config.h"

/*
 * For a server that has had all its other settings. If it needs any, `server->personal` gets what
 * the portal must know: "fields", each with its "name", "label", "link" and "isOperand"; and
 * "oauth", with the server's "url", and "clientId", "clientSecret" and "scope" if they are given.
 */
void personal_config_read(Document *d, const Member *entry, ServerConfig *server);
