/*
 * A call in a pool. It joins the PendingRequest, which is where the answer goes, to the Call, which
 * is where it comes from: each is the other's owner. However it ends, it is recorded once, here.
 * Only what the relay answers by itself with OUTCOME_OK, such as a ping, is not.
 */
#pragma once

#include "pool/service/pool-session.h"

/* For the request that the POST has in hand. Without memory it answers that, and gives NULL. */
Call *pool_call_new(PoolSession *s, Post *post, const Message *request);

static inline PoolSession *pool_call_session(const Call *call) {
    return client_owner(call_client(call));
}

/* Gives it to that process. It may be gone at once. */
void pool_call_forward(Call *call, Translator *t, const Message *request);

/* Has a parked call go on in the place of its retry, which ends. */
void pool_call_retry(Call *parked, Call *retry, Post *post, const Message *request);
