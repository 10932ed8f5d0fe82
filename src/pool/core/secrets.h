/* Whether a server has repeated a secret of its own in what it has said. */
#pragma once

#include "lib/config/server-config.h"

/*
 * A secret is a value that is kept out of the log, one of the caller's own variables, the password
 * in a URL among its variables and arguments, or what follows an option such as --api-key.
 */
bool text_shows_secret(Slice json, const ServerConfig *config, char *const *own_env);
