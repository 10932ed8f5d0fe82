/*
 * An entry with `addedBy` belongs to those who may add servers in the portal. They can change its
 * version, so it stays confined for as long as it has that key.
 */
#pragma once

#include "lib/config/server-config.h"

/* Call once the entry's command or URL and its sandbox have been read. */
void added_config_confine(Document *d, const ConfigMember *entry, ServerConfig *server);
