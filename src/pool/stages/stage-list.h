/*
 * The stages, in order. Each line declares a function and puts it in the list, so a new check is
 * one file in this directory and one line here. stage.h says what a stage may do.
 */
#pragma once

#include "pool/stages/stage.h"

/* clang-format off */

/* Add a new check between stage_retry and stage_lost_state, unless it needs a running process. */
#define CALL_STAGES(X) \
    X(stage_readmit)     /* after a hold: the server and the session are still there */ \
    X(stage_rename)      /* from the name that clients see to the server's own */ \
    X(stage_own_answer)  /* a ping, or a method of the other era */ \
    X(stage_read_result) /* the relay's own tool, under `maxResultSize` */ \
    X(stage_setup)       /* the user's credentials are lacking */ \
    X(stage_access)      /* `tools`, `prompts` and `resources` */ \
    X(stage_token_limits) /* the tools that a narrowed token names */ \
    X(stage_switches)    /* the tools that the user has switched off */ \
    X(stage_marker)      /* `mask`: no marker is written back */ \
    X(stage_retry)       /* a client's retry with the requested input resumes its parked call */ \
    X(stage_rules)       /* `rules`: refuses, or notes those that ask */ \
    X(stage_lost_state)  /* see lib/mcp/server-state.h */ \
    X(stage_approval)    /* the last check, so that no approval is used up for nothing */ \
    X(stage_list_cache)  /* the handshake and the lists, while no process runs */ \
    X(stage_process)     /* starts a process if needed, and hands the call to it */

/*
 * These stages run when the process is ready, each time that the call is about to be written. They
 * cannot change the call, and can wait only through translator_await_tools().
 */
#define WRITE_STAGES(X) \
    X(stage_pins)        /* `pin`, checked against the tools of this particular process */ \
    X(stage_read_only)   /* likewise for a read-only token */ \
    X(stage_rule_hints)  /* likewise for a rule's `hint`; it may send the call back to the start */ \
    X(stage_approved)    /* until here, an approved call has ended if its client left */

/* These stages may replace a server's reply. It has been masked already, as it was read. */
#define REPLY_STAGES(X) \
    X(reply_skills) \
    X(reply_approval) \
    X(reply_size) \
    X(reply_record)

/* These stages add edits to a reply, whether it comes from the server or the list cache. */
#define RESULT_STAGES(X) \
    X(result_cache_scope) \
    X(result_lists) \
    X(result_lost_state) \
    X(result_skills)

/* clang-format on */

#define DECLARE_STAGE(name) StageVerdict name(StagedCall *c);
#define DECLARE_RESULT_STAGE(name) void name(const StagedResult *r, Splice *reply);
/* Returns true if it has written another reply into `out`. */
#define DECLARE_REPLY_STAGE(name) bool name(Call *call, const Message *reply, Buffer *out);

CALL_STAGES(DECLARE_STAGE)
WRITE_STAGES(DECLARE_STAGE)
REPLY_STAGES(DECLARE_REPLY_STAGE)
RESULT_STAGES(DECLARE_RESULT_STAGE)
