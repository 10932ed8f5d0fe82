/*
 * A server's destination: the recipient that a user's credential is bound to. The credential goes
 * to no other, even if the server's name is reused for something else. A destination is the origin
 * of a URL, or a program together with the origins that its entry names and the hosts that
 * sandbox.secrets lists.
 */
#pragma once

#include "lib/config/server-config.h"

/*
 * The text contains no secret, and does not change with versions, options or other settings. `file`
 * is the entry's. That of a server added in the portal is new each time, and counts too.
 */
void destination_write(Buffer *out, const ServerConfig *server, const char *file);
