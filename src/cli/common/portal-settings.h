/* All that the portal needs of a configuration, for portal/store/settings.h. */
#pragma once

#include "cli/common/relay-config.h"

/* For a setup that has a portal and a publicUrl. NULL without memory. */
json_object *portal_settings_make(const RelayConfig *relay);

/* Logs its failure. */
bool send_portal_settings(const RelayConfig *relay, const char *runtime);

/* If a portal runs, returns when it has told the front and the pools what its plan means for them.
 */
void portal_await_publish(const char *runtime);
