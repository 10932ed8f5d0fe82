/* A survey of the pools in Prometheus's text format. The names are a promise to users. */
#pragma once

#include "lib/json/json-tree.h"

void metrics_write(Buffer *out, json_object *pools);

/* From the status of mcp-relay-telemetry, which may be NULL, and of the pools. */
void metrics_write_telemetry(Buffer *out, json_object *pools, json_object *telemetry);
