/*
 * Whom a person gives a key to. It goes to no other, whatever a server of that name becomes: the
 * origin of a URL, or a program together with the origins that its entry names, and the hosts that
 * sandbox.secrets has for it.
 */
#pragma once

#include "lib/config/server-config.h"

/* It holds no secret, and stays the same through versions, options and other settings. */
void destination_write(Buffer *out, const ServerConfig *server);
