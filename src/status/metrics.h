/* A survey of the pools in Prometheus's text format. The names are a promise to users. */
#pragma once

#include "base/json.h"

void metrics_write(Buffer *out, json_object *pools);
