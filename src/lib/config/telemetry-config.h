/* The front's setting `otlp`, which is for mcp-relay-telemetry. */
#pragma once

#include "lib/config/document.h"
#include "lib/json/json-tree.h"

/* Adds the exporter's part to the settings of mcp-relay-telemetry: see contract/telemetry.h. */
void telemetry_config_read(Document *d, Slice value, json_object *settings);
