/*
 * Answers the handshake and the lists from what a server last said, so that no process runs until
 * one is needed. That process is then compared with what was said in its name.
 */
#pragma once

#include "lib/mcp/envelope.h"
#include "lib/session/delivery.h"
#include "pool/core/access.h"
#include "pool/service/service.h"

/* A client's era, revision and capabilities. */
typedef struct ClientProfile {
    bool is_usable; /* otherwise its answers may depend on more, and are neither kept nor reused */
    Digest digest;
} ClientProfile;

/* Whom a remembered answer would be for. */
typedef struct CacheQuery {
    const Caller *caller;
    const Credentials *credentials;
    Slice handshake; /* the params of its "initialize", or absent */
    ClientProfile profile;
    bool shares_handshake; /* its process would get the relay's own */
} CacheQuery;

/* For a request from the hub that comes in no session. With `takes_any_profile`, see
 * LINK_ANY_PROFILE. */
CacheQuery lazy_query_for_hub(const Service *service, const Caller *caller,
                              const Credentials *credentials, Slice handshake,
                              bool takes_any_profile);

/* Whether it would get its answer from a process that is running, if it had a session. */
bool lazy_query_has_process(Service *service, const CacheQuery *query);

/* Gives a name that is the same for all who would get the same answer. False if none is kept. */
bool lazy_name_answer(Service *service, const CacheQuery *query, DigestText *name);

/* For a handshake or a list. The second writes the reply, and returns its error's code or 0. */
bool lazy_has_reply(Service *service, const CacheQuery *query, const Message *request);
int lazy_write_reply(Buffer *out, Service *service, const CacheQuery *query,
                     const Message *request);

/* The same for any request of a session that has no process. */
bool lazy_session_can_answer(PoolSession *s, const Message *request);

/* Ends the call, unless it is a listen. Then it says true, and the call must be held. */
bool lazy_session_answer(PoolSession *s, Call *call, const Message *request);
