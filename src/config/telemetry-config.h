/* The front's setting `otlp`, which is for mcp-relay-telemetry. */
#pragma once

#include "base/json.h"
#include "config/document.h"

/* Adds "tracesUrl" and "headers", a list of "Name: value", unless it is absent or null. */
void telemetry_config_read(Document *d, Slice value, json_object *plan);
