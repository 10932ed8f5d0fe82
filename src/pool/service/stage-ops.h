/* The callbacks through which this layer reaches pool/stages, which lies above it. */
#pragma once

#include "lib/auth/user.h"
#include "lib/backend/call.h"
#include "lib/mcp/list.h"

typedef struct Service Service;
typedef struct Worker Worker;

/* A reply on its way to a client. */
typedef struct StagedResult {
    Service *service;
    Worker *worker; /* NULL if it comes from the list cache */
    const Caller *caller;
    Method method;
    ListKind list;    /* LIST_KINDS if the reply is not a list */
    const Call *call; /* NULL if the reply comes from the list cache */
} StagedResult;

typedef struct StageOps {
    /* Resumes a held call. The call may be freed before this returns. */
    void (*release)(Call *call);
    /* See ClientOps.may_write. */
    bool (*may_write)(Call *call, const Message *request);
    /* See ClientOps.rewrite_reply. */
    Envelope *(*rewrite_reply)(Call *call, Message *reply);
    void (*edit_result)(const StagedResult *r, Splice *reply);
} StageOps;
