/* sandbox.secrets: environment variables whose real values stay outside the sandbox. */
#pragma once

#include "lib/config/server-config.h"

/*
 * Call after the entry has been read. Drops rules from `defaults` for variables that this entry
 * lacks, and reports a secret that would reach the sandbox in another way.
 */
void secrets_config_finish(Document *d, const ConfigMember *entry, ServerConfig *server);
