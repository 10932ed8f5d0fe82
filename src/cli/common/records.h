/* Asking mcp-relay-telemetry, which holds the usage counts, the call record and the approvals. */
#pragma once

#include "cli/common/instance.h"

/* Has the pools hand over the calls that have ended so far. Failures are ignored. */
void records_collect(const Instance *instance);
/* Also has them written to their databases. */
void records_flush(const Instance *instance);

/* Returns the reply, or logs why there is none. */
json_object *records_ask(const Instance *instance, json_object *request);

/* Replaces the row's member, which is JSON text, with the value itself. */
void record_unwrap(json_object *row, const char *key);
