/*
 * The path that every call takes through a pool:
 *
 *   caller, limits | names, rules, approval, process, pins | server | mask, size | record
 *
 * The caller and the limits are checked by admission (lib/admission), for a whole HTTP request.
 * stage-list.h lists the stages for each call and for its result. pool/service/pool-call.c
 * records the call however it ends. stage.h says how to write a stage.
 */
#pragma once

#include "pool/stages/stage.h"

/* Runs the stages on the POST's current request. See StagedCall for `parked` and `issuer`. */
void stages_begin(PoolSession *s, Post *post, const Caller *caller, const Message *request,
                  Call *parked, Translator *issuer);

/* Resumes a held call, and drops its extension. The call may be freed before this returns. */
void stages_release(Call *call);

extern const StageOps stage_ops;
