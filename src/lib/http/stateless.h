/* What MCP 2026-07-28 asks of a POST: its _meta, and the headers that repeat parts of its body. */
#pragma once

#include "lib/http/head.h"
#include "lib/mcp/envelope.h"

/* Whether the POST is meant as a stateless one, be it valid or not. */
bool stateless_is_meant(const RequestHead *head, const Envelope *body);

typedef struct StatelessFault {
    int code; /* 0 if all is well */
    const char *message;
} StatelessFault;

StatelessFault stateless_check(const RequestHead *head, const Envelope *body);

/* The same for a request that has come with no headers, as on stdio. */
StatelessFault stateless_check_request(const Message *request);

/* For a client: adds "Name: value" for a JSON string, number or boolean, in base64 if need be. */
int stateless_add_header(char ***headers, Slice name, Slice value);

/* Adds all but the Mcp-Param-* headers that a message needs. */
int stateless_add_headers(char ***headers, const Message *m);

/* The error for a fault. */
void stateless_write_fault(Buffer *out, Slice id, StatelessFault fault, const Message *request);

/* Whether a header says the same as a JSON string, number or boolean. It may be in base64. */
bool stateless_header_matches(Slice header, Slice value);

/* The HTTP status that an error asks for: 400, 404 or 200. */
unsigned stateless_status_of(int code);

/* The result with which a subscriptions/listen ends in good order. */
void stateless_write_listen_end(Buffer *out, Slice id);
