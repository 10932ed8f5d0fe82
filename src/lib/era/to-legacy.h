/* Translation for a stateless client on a server that needs a handshake. */
#pragma once

#include "lib/mcp/splice.h"

/* Takes out of a request what such a server does not know. `token` replaces its progress token. */
void to_legacy_request(Splice *s, Slice token, Slice traceparent);

/* What the reply is to. */
typedef struct LegacyCall {
    Method method;
    Slice server_info;
    const Message *request; /* for the methods that take input */
    const char *lacking;    /* what to_legacy_lacking() has said during the call */
} LegacyCall;

/* Adds to a result what the revision asks for, or maps an error. Returns the code, or 0. */
int to_legacy_reply(Splice *s, const LegacyCall *call);

/* A result for one client's "initialize", from that of the relay's own. `version` is a JSON value.
 */
void to_legacy_write_init_result(Buffer *out, Slice init_result, Slice version);

/* A result for server/discover, from that of "initialize". */
void to_legacy_write_discovery(Buffer *out, Slice init_result);

/* The capabilities that a client would need for a server's request, as JSON; NULL if it has them.
 */
const char *to_legacy_lacking(Method method, Slice params, Slice capabilities);

/* One member of "inputRequests". */
void to_legacy_write_input_request(Buffer *out, uint64_t id, const Message *request);
