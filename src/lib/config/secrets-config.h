/* sandbox.secrets: the variables whose keys stay outside of a sandbox. */
#pragma once

#include "lib/config/server-config.h"

/*
 * To be called when the entry has been read. It drops what `defaults` has for variables that this
 * entry lacks, and reports a key that would get into the sandbox by another way.
 */
void secrets_config_finish(Document *d, const ConfigMember *entry, ServerConfig *server);
