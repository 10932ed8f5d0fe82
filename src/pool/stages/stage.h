/*
 * What a stage is written against. A stage is one function in one file, with one line in
 * stage-list.h.
 *
 * It sees each request of a client once, whatever the transport, era or route, and does one of:
 *
 *   pass    return STAGE_PASS
 *   change  call stage_change(), and pass
 *   refuse  return stage_refuse(), or stage_answer() with a reply of its own
 *   hold    return STAGE_HOLD, and later call stages_release() or end the call
 *
 * A held call has no process, and its client can still cancel it or leave. call_extend() tells the
 * holder of that, and must be undone before a release. A released call begins again at the first
 * stage, so that no earlier decision is stale. The holder must then know to let it pass.
 */
#pragma once

#include "pool/service/pool-call.h"

typedef enum StageVerdict {
    STAGE_PASS,
    STAGE_HOLD,
    STAGE_DONE, /* the call has ended or has been handed on, and must not be touched */
} StageVerdict;

typedef struct StagedCall {
    Call *call;
    const Message *original; /* as the client has sent it */
    Message request;         /* as the stages so far have changed it */
    Envelope *changed;       /* what that lies in, after a change */
    Caller caller;
    uint64_t arrival; /* see server_state_stamp() */
    PoolSession *session;
    Server *server;

    /* These are NULL once the call has been held, and after stage_process(). */
    Post *post;
    Call *parked;       /* that it is a retry of, on a legacy server */
    Translator *issuer; /* of its requestState, on a modern server */
} StagedCall;

typedef StageVerdict (*Stage)(StagedCall *c);

/* Puts that text in the place of the request. False without memory, or if it is no message. */
bool stage_change(StagedCall *c, const Buffer *text);

/* Each ends the call. `cause` is for the log and the audit trail, and names the setting. */
StageVerdict stage_answer(StagedCall *c, const Buffer *reply, Outcome outcome, const char *cause);
StageVerdict stage_refuse(StagedCall *c, int code, const char *message, const char *cause);

/* Refuses it as a server does what it does not have, so that a caller cannot tell the two apart. */
StageVerdict stage_refuse_as_unknown(StagedCall *c);

/* Runs a list that ends with NULL, until a stage does not pass. `request` is set from `original`.
 */
StageVerdict stage_run_all(const Stage *stages, StagedCall *c);
