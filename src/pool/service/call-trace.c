#include "pool/service/call-trace.h"

#include "lib/json/json-text.h"

void call_trace_begin(const Pool *pool, const Message *request, Slice header, CallTrace *trace) {
    TraceContext *c = &trace->context;

    /* A listen has no end, and a ping does no work. */
    if (!pool->shared.traces || request->method == METHOD_LISTEN || request->method == METHOD_PING)
        return;

    Slice given = jtext_find(message_get(request, FIELD_META), META_TRACEPARENT);
    if ((jtext_is_string(given) && trace_parse(jtext_inside(given), c)) || trace_parse(header, c)) {
        memcpy(trace->parent, c->span, sizeof c->span);
    } else {
        trace_randomize(c->trace, sizeof c->trace);
        c->flags = TRACE_SAMPLED;
    }
    /* A span that is not exported must not become a parent. */
    if (c->flags & TRACE_SAMPLED)
        trace_randomize(c->span, sizeof c->span);
}

void call_trace_end(CallRecord *r, const CallLogEntry *e, const CallInfo *info,
                    const Process *process, SessionIdText *storage) {
    r->facts.context = info->trace.context;
    memcpy(r->facts.parent, info->trace.parent, sizeof r->facts.parent);
    r->texts[RECORD_ID] = jtext_is_string(info->id) ? jtext_inside(info->id) : info->id;
    r->texts[RECORD_SESSION] = session_prefix(e->session, storage);
    r->texts[RECORD_ADDRESS] = e->address;
    if (process) {
        StartTimes times = process_start_times(process);

        r->facts.waited = MIN(MAX(times.launched, info->began) - info->began, e->duration);
        r->facts.started = MIN(MAX(times.ready, info->began) - info->began, e->duration);
    }
}
