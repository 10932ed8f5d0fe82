/* Extracts what the portal needs from a configuration. See portal/store/settings.h. */
#pragma once

#include "cli/common/relay-config.h"

/* The configuration must have a portal and a publicUrl. Returns NULL if out of memory. */
json_object *portal_settings_make(const RelayConfig *relay);

/* Logs its failure. */
bool send_portal_settings(const RelayConfig *relay, const char *runtime);

/* If a portal runs, waits until it has sent the front and the pools what its settings imply. */
void portal_await_publish(const char *runtime);
