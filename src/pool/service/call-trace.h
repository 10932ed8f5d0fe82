/* A call's span, for a collector of traces. */
#pragma once

#include "lib/backend/call.h"
#include "pool/process/process.h"

/* `header` is the HTTP request's traceparent. Leaves `trace` zeroed if traces are off. */
void call_trace_begin(const Pool *pool, const Message *request, Slice header, CallTrace *trace);

/* Adds the span to the record of a call that is sampled. `process` may be NULL. */
void call_trace_end(CallRecord *record, const CallLogEntry *entry, const CallInfo *info,
                    const Process *process, SessionIdText *storage);
