/*
 * The interface for stages. A stage is one function in one file, with one line in stage-list.h.
 *
 * A stage sees each client request, whatever the transport, era or route, and does one of:
 *
 *   pass    return STAGE_PASS
 *   change  call stage_change(), and pass
 *   refuse  return stage_refuse(), or stage_answer() with a reply of its own
 *   hold    return STAGE_HOLD, and later end the call or stages_release() it (stages.h)
 *
 * A held call has no process and no timeout. Its client can still cancel it or leave, and a holder
 * that has called call_extend() is told when it ends. Release it only after the stage has returned.
 * It then restarts at the first stage, so that no earlier decision is stale, and each stage that
 * has held it sees `is_released`. It goes to the process that its session has by then.
 *
 * A result stage gets a StagedResult (pool/service/stage-ops.h), and adds its edits to a Splice. A
 * tool's result comes as METHOD_TOOL_CALL, or as METHOD_TASK_RESULT if it has run as a task.
 */
#pragma once

#include "lib/config/ruling.h"
#include "pool/service/pool-call.h"

typedef enum StageVerdict {
    STAGE_PASS,
    STAGE_HOLD,
    STAGE_AGAIN, /* only a write stage: the call has left its process, and is to be released */
    STAGE_DONE,  /* the call has ended or has been handed on, and must not be touched */
} StageVerdict;

typedef struct StagedCall {
    Call *call;
    const Message *original; /* as the client has sent it */
    Message request;         /* as the stages so far have changed it */
    Envelope *changed;       /* owns the memory of `request` after a change */
    Caller caller;
    uint64_t arrival; /* see server_state_stamp() */
    PoolSession *session;
    Server *server;
    Ruling ruling;    /* from stage_rules on */
    bool is_released; /* by the stage that is running; only in CALL_STAGES */

    /* These are NULL once the call has been held, and in the write stages. */
    Post *post;
    Call *parked;       /* the call that this one is a retry of, on a legacy server */
    Translator *issuer; /* the process that issued its requestState, on a modern server */
} StagedCall;

typedef StageVerdict (*Stage)(StagedCall *c);

/* Replaces the request with `text`. Returns false if out of memory, or if it is not a message. */
bool stage_change(StagedCall *c, const Buffer *text);

/* Both end the call. `cause` is for the log and the audit trail, and names the setting. */
StageVerdict stage_answer(StagedCall *c, const Buffer *reply, Outcome outcome, const char *cause);
StageVerdict stage_refuse(StagedCall *c, int code, const char *message, const char *cause);

/* Refuses the call as if the item did not exist, so that a caller cannot tell the two apart. */
StageVerdict stage_refuse_as_unknown(StagedCall *c);

/* Sets `request` from `original`, and runs a NULL-terminated list until a stage does not pass. */
StageVerdict stage_run_all(const Stage *stages, StagedCall *c);
