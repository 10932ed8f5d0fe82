/*
 * The one way for a call through a pool:
 *
 *   who, caps | names, [rules, approval], process, pins | server | result stages | record
 *
 * The first two are admission (lib/admission), which judges a whole HTTP request. stage-list.h has
 * the list of stages for each call, and a second list for its result. pool/service/pool-call.c
 * records the call however it ends. stage.h says how to write a stage.
 */
#pragma once

#include "pool/stages/stage.h"

/* For the request that the POST has in hand. See StagedCall for the last two, which may be NULL. */
void stages_begin(PoolSession *s, Post *post, const Caller *caller, const Message *request,
                  Call *parked, Translator *issuer);

/* For a call that a stage has held. It may be gone at once. */
void stages_release(Call *call);

extern const StageOps stage_ops;
