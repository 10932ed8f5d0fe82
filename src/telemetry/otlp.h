/* Call records as OTLP spans in JSON, by the semantic conventions for MCP. */
#pragma once

#include "lib/contract/telemetry.h"

/* Returns the number of spans that a record produces. */
size_t otlp_count_spans(const CallRecord *record);

/* Writes the body of a request for /v1/traces. */
void otlp_write(Buffer *out, Slice records, const char *node);
