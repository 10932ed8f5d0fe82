/*
 * The calls that wait for approval. The approvals themselves are in mcp-relay-telemetry, which is
 * asked about all of them at once, a few times a second; see lib/contract/approval.h.
 *
 * A call runs only after the store has used its approval up, so it may fail to run, but never runs
 * twice. It ends when its client leaves, and its approval then stays for a repeat.
 */
#pragma once

#include "pool/service/pool-call.h"

typedef struct ApprovalWaits ApprovalWaits;

/* `release` resumes a held call. */
int approval_waits_new(Pool *pool, void (*release)(Call *call), ApprovalWaits **waits);
void approval_waits_free(ApprovalWaits **waits);

/* What the caller's client has said to a confirmation. */
typedef enum Confirmation {
    CONFIRMATION_IMPOSSIBLE, /* it takes no form elicitation */
    CONFIRMATION_UNASKED,
    CONFIRMATION_ASKED,
    CONFIRMATION_ACCEPTED,
    CONFIRMATION_DECLINED,
} Confirmation;

typedef struct ApprovalRequest {
    Digest key;
    json_object *details; /* the "call" of approval.h */
    Confirmation confirmation;
    const char *id; /* of the approval that a stateless client has been asked about, or NULL */
} ApprovalRequest;

/*
 * Returns true if the call is to be held. It is released with its approval in its CallNotes, or is
 * ended. Otherwise it has been ended already.
 */
bool approval_waits_add(ApprovalWaits *waits, Call *call, const ApprovalRequest *request);

/* Returns true if the message is the answer to a confirmation, which is then dealt with. */
bool approval_waits_take_response(ApprovalWaits *waits, const PoolSession *s, const Message *m);

/*
 * A server that asks a stateless client for input gets the call again. That retry is the same call,
 * so the approval is left for it, once. `round` is a digest of what the retry must answer.
 * approval_waits_take_left() puts the approval into the CallNotes.
 */
void approval_waits_leave_for_retry(ApprovalWaits *waits, const Call *call, const Digest *round);
bool approval_waits_take_left(ApprovalWaits *waits, Call *retry, const Digest *key,
                              const Digest *round);

size_t approval_waits_count(const ApprovalWaits *waits, const Server *server);
