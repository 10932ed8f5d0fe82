/* W3C trace context, which MCP carries as "traceparent" in _meta. */
#pragma once

#include "lib/base/slice.h"

#define META_TRACEPARENT "traceparent"

typedef struct TraceContext {
    uint8_t trace[16], span[8];
    uint8_t flags;
} TraceContext;

#define TRACE_SAMPLED 1

/* False for what is none, which is then to be ignored. */
bool trace_parse(Slice text, TraceContext *context);

/* As a JSON string. */
typedef struct TraceText {
    char text[58];
} TraceText;

Slice trace_format(const TraceContext *context, TraceText *storage);

static inline Slice trace_text_inside(Slice formatted) {
    return (Slice){formatted.data + 1, formatted.size - 2};
}

/* A zeroed one is no context. */
bool trace_is_set(const TraceContext *context);

/* Fills an id. */
void trace_randomize(void *id, size_t size);
