#include "telemetry/otlp.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "lib/base/text.h"
#include "lib/json/json-tree.h"

enum { KIND_INTERNAL = 1, KIND_SERVER = 2, STATUS_ERROR = 2 };

static bool has_waited(const CallFacts *f) {
    return f->waited > 0;
}

static bool has_started_process(const CallFacts *f) {
    return f->started > f->waited;
}

size_t otlp_count_spans(const CallRecord *r) {
    return trace_is_set(&r->facts.context)
               ? 1 + has_waited(&r->facts) + has_started_process(&r->facts)
               : 0;
}

static void separate(Buffer *out) {
    if (out->size > 0 && out->data[out->size - 1] != '[')
        buffer_append_char(out, ',');
}

static void write_text(Buffer *out, Slice text) {
    char string[2 * UINT8_MAX + 2];

    slice_copy_to(string, text = slice_head(text, sizeof string - 1));
    string[text.size] = '\0';
    json_write_string(out, string);
}

static void write_attribute(Buffer *out, const char *key, Slice value) {
    if (value.size == 0)
        return;
    separate(out);
    buffer_append(out, SLICE("{\"key\":\""));
    buffer_append(out, slice_of(key));
    buffer_append(out, SLICE("\",\"value\":{\"stringValue\":"));
    write_text(out, value);
    buffer_append(out, SLICE("}}"));
}

static void write_id(Buffer *out, const char *key, const uint8_t *id, size_t size) {
    char text[33];

    buffer_printf(out, "\"%s\":\"%s\",", key,
                  hex_format((Slice){(const char *)id, size}, text).data);
}

typedef struct Span {
    Slice name;
    const uint8_t *id, *parent;
    int kind;
    usec_t from, to; /* after the call began */
} Span;

/* Leaves it open within its attributes. */
static void begin_span(Buffer *out, const CallRecord *r, const Span *s) {
    separate(out);
    buffer_append_char(out, '{');
    write_id(out, "traceId", r->facts.context.trace, sizeof r->facts.context.trace);
    write_id(out, "spanId", s->id, sizeof r->facts.parent);
    if (memcmp(s->parent, (uint8_t[8]){0}, sizeof r->facts.parent) != 0)
        write_id(out, "parentSpanId", s->parent, sizeof r->facts.parent);
    buffer_append(out, SLICE("\"name\":"));
    write_text(out, s->name);
    buffer_printf(out,
                  ",\"kind\":%d,\"startTimeUnixNano\":\"%" PRIu64
                  "000\",\"endTimeUnixNano\":\"%" PRIu64 "000\",\"attributes\":[",
                  s->kind, r->facts.began + s->from, r->facts.began + s->to);
    write_attribute(out, "mcp_relay.server", r->texts[RECORD_SERVER]);
}

static void write_step(Buffer *out, const CallRecord *r, const char *name, usec_t from, usec_t to) {
    uint8_t id[8];

    trace_randomize(id, sizeof id);
    begin_span(out, r, &(Span){slice_of(name), id, r->facts.context.span, KIND_INTERNAL, from, to});
    buffer_append(out, SLICE("]}"));
}

static void write_spans(Buffer *out, const CallRecord *r) {
    const CallFacts *f = &r->facts;
    const Slice *texts = r->texts;
    bool is_tool = slice_is(texts[RECORD_METHOD], "tools/call"),
         has_failed = f->outcome >= OUTCOME_TOOL_ERROR;
    Slice tool = is_tool ? texts[RECORD_TOOL] : SLICE("");
    char name[2 * UINT8_MAX + 2];

    snprintf(name, sizeof name, "%.*s%s%.*s", SLICE_ARGS(texts[RECORD_METHOD]),
             tool.size > 0 ? " " : "", SLICE_ARGS(tool));
    begin_span(out, r,
               &(Span){slice_of(name), f->context.span, f->parent, KIND_SERVER, 0, f->duration});
    write_attribute(out, "mcp.method.name", texts[RECORD_METHOD]);
    write_attribute(out, "gen_ai.operation.name", is_tool ? SLICE("execute_tool") : SLICE_NONE);
    write_attribute(out, "gen_ai.tool.name", tool);
    write_attribute(out, "jsonrpc.request.id", texts[RECORD_ID]);
    write_attribute(out, "mcp.session.id", texts[RECORD_SESSION]);
    write_attribute(out, "user.name", texts[RECORD_USER]);
    write_attribute(out, "client.address", texts[RECORD_ADDRESS]);
    write_attribute(out, "error.type",
                    has_failed ? slice_of(outcome_name(f->outcome)) : SLICE_NONE);
    if (has_failed)
        buffer_printf(out, "],\"status\":{\"code\":%d}}", STATUS_ERROR);
    else
        buffer_append(out, SLICE("]}"));

    if (has_waited(f))
        write_step(out, r, "wait for process", 0, f->waited);
    if (has_started_process(f))
        write_step(out, r, "start process", f->waited, f->started);
}

void otlp_write(Buffer *out, Slice records, const char *node) {
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host - 1);
    buffer_append(out, SLICE("{\"resourceSpans\":[{\"resource\":{\"attributes\":["));
    write_attribute(out, "service.name", SLICE(PACKAGE_NAME));
    write_attribute(out, "service.version", SLICE(PACKAGE_VERSION));
    write_attribute(out, "service.instance.id", slice_of(node));
    write_attribute(out, "host.name", slice_of(host));
    buffer_append(
        out, SLICE("]},\"scopeSpans\":[{\"scope\":{\"name\":\"" PACKAGE_NAME "\"},\"spans\":["));
    for (CallRecord r; call_record_take(&records, &r);)
        write_spans(out, &r);
    buffer_append(out, SLICE("]}]}]}"));
}
