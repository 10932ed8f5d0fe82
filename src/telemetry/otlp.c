#include "telemetry/otlp.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "lib/base/text.h"
#include "lib/json/json-tree.h"
#include "lib/json/json-writer.h"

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

static void write_attribute(JsonWriter *w, const char *key, Slice value) {
    if (value.size > 0)
        jwrite(w, J_OBJECT(NULL, J_STRING("key", key),
                           J_OBJECT("value", J_TEXT("stringValue", value))));
}

static void write_id(JsonWriter *w, const char *key, const uint8_t *id, size_t size) {
    char text[33];

    jwrite(w, J_TEXT(key, hex_format((Slice){(const char *)id, size}, text)));
}

/* OTLP's JSON encodes 64-bit numbers as strings. */
static void write_time(JsonWriter *w, const char *key, uint64_t microseconds) {
    Decimal digits;

    jwrite(w, J_TEXT(key, decimal_format(&digits, microseconds * 1000)));
}

typedef struct Span {
    Slice name;
    const uint8_t *id, *parent;
    int kind;
    usec_t from, to; /* relative to the start of the call */
} Span;

/* Leaves the span's "attributes" array open. */
static void begin_span(JsonWriter *w, const CallRecord *r, const Span *s) {
    jwrite(w, J_BEGIN_OBJECT(NULL));
    write_id(w, "traceId", r->facts.context.trace, sizeof r->facts.context.trace);
    write_id(w, "spanId", s->id, sizeof r->facts.parent);
    if (memcmp(s->parent, (uint8_t[8]){0}, sizeof r->facts.parent) != 0)
        write_id(w, "parentSpanId", s->parent, sizeof r->facts.parent);
    jwrite(w, J_TEXT("name", s->name), J_INT("kind", s->kind));
    write_time(w, "startTimeUnixNano", r->facts.began + s->from);
    write_time(w, "endTimeUnixNano", r->facts.began + s->to);
    jwrite(w, J_BEGIN_ARRAY("attributes"));
    write_attribute(w, "mcp_relay.server", r->texts[RECORD_SERVER]);
}

static void write_step(JsonWriter *w, const CallRecord *r, const char *name, usec_t from,
                       usec_t to) {
    uint8_t id[8];

    trace_randomize(id, sizeof id);
    begin_span(w, r, &(Span){slice_of(name), id, r->facts.context.span, KIND_INTERNAL, from, to});
    jwrite(w, J_END_ARRAY, J_END_OBJECT);
}

static void write_spans(JsonWriter *w, const CallRecord *r) {
    const CallFacts *f = &r->facts;
    const Slice *texts = r->texts;
    bool is_tool = slice_is(texts[RECORD_METHOD], "tools/call"),
         has_failed = f->outcome >= OUTCOME_TOOL_ERROR;
    Slice tool = is_tool ? texts[RECORD_TOOL] : SLICE("");
    char name[2 * UINT8_MAX + 2];

    snprintf(name, sizeof name, "%.*s%s%.*s", SLICE_ARGS(texts[RECORD_METHOD]),
             tool.size > 0 ? " " : "", SLICE_ARGS(tool));
    begin_span(w, r,
               &(Span){slice_of(name), f->context.span, f->parent, KIND_SERVER, 0, f->duration});
    write_attribute(w, "mcp.method.name", texts[RECORD_METHOD]);
    write_attribute(w, "gen_ai.operation.name", is_tool ? SLICE("execute_tool") : SLICE_NONE);
    write_attribute(w, "gen_ai.tool.name", tool);
    write_attribute(w, "jsonrpc.request.id", texts[RECORD_ID]);
    write_attribute(w, "mcp.session.id", texts[RECORD_SESSION]);
    write_attribute(w, "user.name", texts[RECORD_USER]);
    write_attribute(w, "client.address", texts[RECORD_ADDRESS]);
    write_attribute(w, "error.type", has_failed ? slice_of(outcome_name(f->outcome)) : SLICE_NONE);
    jwrite(w, J_END_ARRAY, J_IF(has_failed, J_OBJECT("status", J_INT("code", STATUS_ERROR))),
           J_END_OBJECT);

    if (has_waited(f))
        write_step(w, r, "wait for process", 0, f->waited);
    if (has_started_process(f))
        write_step(w, r, "start process", f->waited, f->started);
}

void otlp_write(Buffer *out, Slice records, const char *node) {
    char host[HOST_NAME_MAX + 1] = "";
    JsonWriter *w = &(JsonWriter){out};

    gethostname(host, sizeof host - 1);
    jwrite(w, J_BEGIN_OBJECT(NULL), J_BEGIN_ARRAY("resourceSpans"), J_BEGIN_OBJECT(NULL),
           J_BEGIN_OBJECT("resource"), J_BEGIN_ARRAY("attributes"));
    write_attribute(w, "service.name", SLICE(PACKAGE_NAME));
    write_attribute(w, "service.version", SLICE(PACKAGE_VERSION));
    write_attribute(w, "service.instance.id", slice_of(node));
    write_attribute(w, "host.name", slice_of(host));
    jwrite(w, J_END_ARRAY, J_END_OBJECT, J_BEGIN_ARRAY("scopeSpans"), J_BEGIN_OBJECT(NULL),
           J_OBJECT("scope", J_STRING("name", PACKAGE_NAME)), J_BEGIN_ARRAY("spans"));
    for (CallRecord r; call_record_take(&records, &r);)
        write_spans(w, &r);
    jwrite(w, J_END_ARRAY, J_END_OBJECT, J_END_ARRAY, J_END_OBJECT, J_END_ARRAY, J_END_OBJECT);
}
