/* Buffers spans for the OTLP collector, up to a limit, and sends them from a forked job. */
#pragma once

#include "lib/contract/telemetry.h"
#include "lib/json/json-tree.h"

int exporter_init(void);
void exporter_clear(void);

/* Borrows `settings`. Until the first call, spans are only buffered. */
void exporter_configure(json_object *settings);

void exporter_add(const CallRecord *record);

/* For shutdown: tries once, right now, to send the buffered spans, unless the last try failed. */
void exporter_finish(void);

/* Adds "exportedSpans", "droppedSpans", and the "problem" if the last try has failed. */
void exporter_describe(json_object *out);
