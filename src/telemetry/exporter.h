/* Holds spans for the collector, up to a bound, and has a job send them. */
#pragma once

#include "lib/contract/telemetry.h"
#include "lib/json/json-tree.h"

int exporter_init(void);
void exporter_clear(void);

/* Borrows the plan. Until there is one, spans are kept. */
void exporter_configure(json_object *settings);

/* `bytes` are the record as it came. */
void exporter_add(const CallRecord *record, Slice bytes);

/* For a stop: what is held gets one try, at once. */
void exporter_finish(void);

/* Adds "exportedSpans", "droppedSpans", and the "problem" if the last try has failed. */
void exporter_describe(json_object *out);
