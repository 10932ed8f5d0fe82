/* Detects whether a server's output repeats one of its secrets. */
#pragma once

#include "lib/config/server-config.h"

/*
 * Returns true if `json` contains a secret: a value that is masked in the log, one of the caller's
 * own variables, the password in a URL among the server's variables and arguments, or the value of
 * an option such as --api-key.
 */
bool text_shows_secret(Slice json, const ServerConfig *config, char *const *own_env);
