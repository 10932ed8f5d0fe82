/* Translation for a client with a session on a server that speaks only 2026-07-28. */
#pragma once

#include "lib/mcp/log-level.h"
#include "lib/mcp/revision.h"
#include "lib/mcp/splice.h"

typedef struct ModernCall {
    Slice handshake; /* the params of the client's "initialize", if it has sent one */
    bool with_roots;
    LogLevel log_level;
    Slice token;            /* replaces the progress token */
    Slice responses, state; /* of a retry: the members of "inputResponses", and a JSON string */
    Slice traceparent;      /* a JSON string that replaces the client's, or absent */
} ModernCall;

/* Adds to a request's _meta what a legacy client says only in its handshake. */
void to_modern_request(Splice *s, const ModernCall *call);

void to_modern_reply(Splice *s, Method method);

/* A result for "initialize", from that of server/discover. `version` is a JSON value. */
void to_modern_write_init_result(Buffer *out, Slice discovery, Slice version);

/* Writes a request to the client from one value in "inputRequests". False if that is invalid. */
bool to_modern_write_request(Buffer *out, uint64_t id, Slice input_request, Method *method);
