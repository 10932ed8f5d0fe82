/* A call's span and its record, for traces and for usage. */
#pragma once

#include "lib/audit/call-log.h"
#include "lib/backend/call.h"
#include "pool/process/process.h"

/* Leaves `trace` zeroed if tracing is off. A traceparent in _meta overrides `header`. */
void call_trace_begin(const Pool *pool, const Message *request, Slice header, CallTrace *trace);

/* `process` is NULL if the call needed none. */
void call_trace_end(Server *server, const CallLogEntry *entry, Outcome outcome,
                    const CallInfo *info, const Process *process);
