/* W3C trace context, which MCP carries as "traceparent" in _meta. */
#pragma once

#include "lib/base/slice.h"

#define META_TRACEPARENT "traceparent"

typedef struct TraceContext {
    uint8_t trace[16], span[8];
    uint8_t flags;
} TraceContext;

#define TRACE_SAMPLED 1

/* Returns false for an invalid traceparent, which the caller should ignore. */
bool trace_parse(Slice text, TraceContext *context);

/* As a JSON string. */
typedef struct TraceText {
    char text[58];
} TraceText;

Slice trace_format(const TraceContext *context, TraceText *storage);

static inline Slice trace_text_inside(Slice formatted) {
    return (Slice){formatted.data + 1, formatted.size - 2};
}

/* Returns false for a zeroed TraceContext. */
bool trace_is_set(const TraceContext *context);

/* Fills a trace id or span id with random bytes. */
void trace_randomize(void *id, size_t size);
