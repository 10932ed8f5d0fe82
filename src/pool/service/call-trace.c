#include "pool/service/call-trace.h"

#include <time.h>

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

static uint64_t wall_time(void) {
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec / 1000;
}

void call_trace_end(Server *server, const CallLogEntry *e, Outcome outcome, const CallInfo *info,
                    const Process *process) {
    bool is_exported = info->trace.context.flags & TRACE_SAMPLED;
    SessionIdText id;

    if (!is_exported && !slice_is(e->method, "tools/call"))
        return;

    CallRecord r = {.facts = {wall_time() - e->duration, e->duration, .outcome = (uint8_t)outcome},
                    .texts = {slice_of(server->config.name), e->user, e->method, e->tool}};
    if (is_exported) {
        r.facts.context = info->trace.context;
        memcpy(r.facts.parent, info->trace.parent, sizeof r.facts.parent);
        r.texts[RECORD_ID] = jtext_is_string(info->id) ? jtext_inside(info->id) : info->id;
        r.texts[RECORD_SESSION] = session_prefix(e->session, &id);
        r.texts[RECORD_ADDRESS] = e->address;
    }
    if (is_exported && process) {
        StartTimes times = process_start_times(process);

        r.facts.waited = MIN(MAX(times.launched, info->began) - info->began, e->duration);
        r.facts.started = MIN(MAX(times.ready, info->began) - info->began, e->duration);
    }
    recorder_add(&server->pool->recorder, &r);
}
