/*
 * Lazy start: answers the handshake and the lists from the list cache, so that no process runs
 * until one is needed. That process's lists are then compared with the cached ones.
 */
#pragma once

#include "lib/mcp/envelope.h"
#include "lib/session/delivery.h"
#include "pool/core/access.h"
#include "pool/service/service.h"

/* A client's era, revision and capabilities. */
typedef struct ClientProfile {
    bool is_usable; /* if false, results may depend on more than this, and bypass the cache */
    Digest digest;
} ClientProfile;

/* Describes the client for whom a cached result is wanted. */
typedef struct CacheQuery {
    const Caller *caller;
    const Credentials *credentials;
    Slice handshake; /* the params of its "initialize", or absent */
    ClientProfile profile;
    bool shares_handshake; /* its process would be shared, and get the relay's own handshake */
} CacheQuery;

/* Serves an admitted LINK_LIST, now or later. It begins no session. */
void member_list_serve(Service *service, Exchange *x, const LinkOpen *open, const Caller *caller,
                       const Credentials *credentials, const Message *request);

/* Returns true if the session has no process, and the request can be answered without one. */
bool lazy_session_can_answer(PoolSession *s, const Message *request);

/* Ends the call and returns false; or for a listen returns true, and the call must be held. */
bool lazy_session_answer(PoolSession *s, Call *call, const Message *request);
