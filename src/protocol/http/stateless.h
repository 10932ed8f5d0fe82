/* What MCP 2026-07-28 asks of a POST: its _meta, and the headers that repeat parts of its body. */
#pragma once

#include "protocol/http/head.h"
#include "protocol/mcp/envelope.h"

/* Whether the POST is meant as a stateless one, be it valid or not. */
bool stateless_is_meant(const Head *head, const Envelope *body);

typedef struct StatelessFault {
    int code; /* 0 if all is well */
    const char *message;
} StatelessFault;

StatelessFault stateless_check(const Head *head, const Envelope *body);

/* The error for a fault. */
void stateless_write_fault(Buffer *out, Slice id, StatelessFault fault, const Envelope *body);

/* Whether a header says the same as a JSON string, number or boolean. It may be in base64. */
bool stateless_header_matches(Slice header, Slice value);

/* The HTTP status that an error asks for: 400, 404 or 200. */
unsigned stateless_status_of(int code);

/* The result with which a subscriptions/listen ends in good order. */
void stateless_write_listen_end(Buffer *out, Slice id);
