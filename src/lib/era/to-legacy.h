/* Translation for a stateless client on a server that needs a handshake. */
#pragma once

#include "lib/mcp/splice.h"

/* Removes the fields that a legacy server does not know. `token` replaces the progress token. */
void to_legacy_request(Splice *s, Slice token, Slice traceparent);

/* The call that a reply answers. */
typedef struct LegacyCall {
    Method method;
    Slice server_info;
    const Message *request; /* for the methods that take input */
    const char *lacking;    /* what to_legacy_missing_capabilities() returned during the call */
} LegacyCall;

/* Adds the result fields that 2026-07-28 requires, or maps an error. Returns its code, or 0. */
int to_legacy_reply(Splice *s, const LegacyCall *call);

/*
 * Writes a client's "initialize" result from the relay's own handshake. `version` is the JSON value
 * that the client asked for.
 */
void to_legacy_write_init_result(Buffer *out, Slice init_result, Slice version);

/* A result for server/discover, from that of "initialize". */
void to_legacy_write_discovery(Buffer *out, Slice init_result);

/* Returns the capabilities that the client lacks for a server's request, as JSON; or NULL. */
const char *to_legacy_missing_capabilities(Method method, Slice params, Slice capabilities);

/* One member of "inputRequests". */
void to_legacy_write_input_request(Buffer *out, uint64_t id, const Message *request);
