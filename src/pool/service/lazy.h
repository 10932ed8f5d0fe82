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

/* For a request from the hub outside any session. For `takes_any_profile`, see LINK_ANY_PROFILE. */
CacheQuery lazy_query_for_hub(const Service *service, const Caller *caller,
                              const Credentials *credentials, Slice handshake,
                              bool takes_any_profile);

/* Returns true if a session for this query would be served by a shared process that exists. */
bool lazy_query_has_process(Service *service, const CacheQuery *query);

/*
 * Sets `name` to an id shared by all queries with the same cache key. Returns false if results for
 * this query are never cached.
 */
bool lazy_cache_key_name(Service *service, const CacheQuery *query, DigestText *name);

/* Both are for a handshake or a list. lazy_write_reply() returns the reply's error code, or 0. */
bool lazy_has_reply(Service *service, const CacheQuery *query, const Message *request);
int lazy_write_reply(Buffer *out, Service *service, const CacheQuery *query,
                     const Message *request);

/* Returns true if the session has no process, and the request can be answered without one. */
bool lazy_session_can_answer(PoolSession *s, const Message *request);

/* Ends the call and returns false; or for a listen returns true, and the call must be held. */
bool lazy_session_answer(PoolSession *s, Call *call, const Message *request);
