/*
 * A call in a pool. It joins the PendingRequest, where the answer goes, to the Call, where the
 * answer comes from: each is the other's owner. However a call ends, it is recorded once, here. The
 * exception is what the relay answers by itself with OUTCOME_OK, such as a ping.
 */
#pragma once

#include "pool/service/pool-session.h"

/* For the POST's current request. If out of memory, answers it with an error and returns NULL. */
Call *pool_call_new(PoolSession *s, Post *post, const Message *request);

static inline PoolSession *pool_call_session(const Call *call) {
    return client_owner(call_client(call));
}

/* Hands the call to the translator's process. The call may be freed before this returns. */
void pool_call_forward(Call *call, Translator *t, const Message *request);

/* Ends a tool call with a tool error, which clients show to their model. `cause` is for the log. */
void pool_call_refuse(Call *call, const Buffer *text, const char *cause);

/* Resumes the parked call on the POST of `retry`, and ends `retry`. */
void pool_call_retry(Call *parked, Call *retry, Post *post, const Message *request);
