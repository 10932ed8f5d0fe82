/* The setting auth.portal. Only 'mcp-relay' reads it, since it may use secrets from relay.env. */
#pragma once

#include "lib/config/settings.h"
#include "lib/json/json-tree.h"

/* Returns its part of the portal's settings: see contract/portal.h. */
json_object *portal_config_read(Document *d, Slice value);

extern const SettingType type_portal;
