/*
 * The stages, in their order. Each line declares its function and puts it in the list, so a new
 * check is one file beside this and one line here. stage.h says what a stage may do.
 */
#pragma once

#include "pool/stages/stage.h"

/* clang-format off */

/* These need no process, and a check belongs here unless it does: before stage_lost_state. */
#define CALL_STAGES(X) \
    X(stage_rename)      /* from the name that clients see to the server's own */ \
    X(stage_own_answer)  /* a ping, or a method of the other era */ \
    X(stage_setup)       /* the user has yet to give their credentials */ \
    X(stage_access)      /* `tools`, `prompts` and `resources` */ \
    X(stage_retry)       /* the answer to a server's question goes to the call that waits for it */ \
    X(stage_lost_state)  /* see server-state.h */ \
    X(stage_list_cache)  /* the handshake and the lists, while no process runs */ \
    X(stage_process)     /* starts one if need be, and hands the call to it */

/*
 * These run when the process is ready for the call, each time that it is about to be written. They
 * cannot change it, and wait only by translator_await_tools().
 */
#define WRITE_STAGES(X) \
    X(stage_pins)        /* `pin`, against the tools of this very process */

/* These add edits to a reply, be it the server's or the list cache's. */
#define RESULT_STAGES(X) \
    X(result_cache_scope) \
    X(result_lists) \
    X(result_skills)

/* clang-format on */

#define DECLARE_STAGE(name) StageVerdict name(StagedCall *c);
#define DECLARE_RESULT_STAGE(name) void name(const StagedResult *r, Splice *reply);

CALL_STAGES(DECLARE_STAGE)
WRITE_STAGES(DECLARE_STAGE)
RESULT_STAGES(DECLARE_RESULT_STAGE)
