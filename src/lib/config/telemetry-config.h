/* The front's settings `otlp` and `notify`, which are for mcp-relay-telemetry. */
#pragma once

#include "lib/config/settings.h"
#include "lib/json/json-tree.h"

/* Adds the exporter's part to the settings of mcp-relay-telemetry: see contract/telemetry.h. */
void telemetry_config_read(Document *d, Slice value, json_object *settings);
/* The same for the notifier's part. */
void notify_config_read(Document *d, Slice value, json_object *settings);

extern const SettingType type_otlp, type_notify;
