/* The pools' status in Prometheus's text format. The metric names are a stable interface. */
#pragma once

#include "lib/json/json-tree.h"

void metrics_write(Buffer *out, json_object *pools);

/* Sums the counters of the pools and of mcp-relay-telemetry, whose status may be NULL. */
void metrics_write_telemetry(Buffer *out, json_object *pools, json_object *telemetry);
