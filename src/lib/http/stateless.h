/* Validates a POST under MCP 2026-07-28: its _meta, and the headers that mirror its body. */
#pragma once

#include "lib/http/head.h"
#include "lib/mcp/envelope.h"

/* Returns true if the client intends the POST as stateless, even if it is invalid. */
bool stateless_applies(const RequestHead *head, const Envelope *body);

typedef struct StatelessFault {
    int code; /* a JSON-RPC error code, or 0 if the request is valid */
    const char *message;
} StatelessFault;

StatelessFault stateless_check(const RequestHead *head, const Envelope *body);

/* The same for a request that has come with no headers, as on stdio. */
StatelessFault stateless_check_request(const Message *request);

/* For a client: adds "Name: value" for a JSON string, number or boolean, in base64 if need be. */
int stateless_add_header(char ***headers, Slice name, Slice value);

/* Adds all but the Mcp-Param-* headers that a message needs. */
int stateless_add_headers(char ***headers, const Message *m);

/* Writes the JSON-RPC error response for a fault. */
void stateless_write_fault(Buffer *out, Slice id, StatelessFault fault, const Message *request);

/* Returns true if the header, plain or base64, equals a JSON string, number or boolean. */
bool stateless_header_matches(Slice header, Slice value);

/* Maps a JSON-RPC error code to its HTTP status: 400, 404 or 200. */
unsigned stateless_status_of(int code);

/* Writes the result that ends a subscriptions/listen gracefully. */
void stateless_write_listen_end(Buffer *out, Slice id);
