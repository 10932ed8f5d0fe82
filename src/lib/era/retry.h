/* Matches a stateless retry, which carries a requestState, to the call that it continues. */
#pragma once

#include "lib/era/translator.h"

/*
 * On a legacy server, the original call is still parked. It is found only for the same user and the
 * same request. If the Mcp-Param-* headers do not match the body, this returns NULL too, and the
 * retry is refused like any other call with that fault.
 */
Call *parked_call_find(Upstream *u, Slice user, const Message *retry, Slice param_headers);

/* Call after call_take_over(). Sends the client's answers to the server. May free the call. */
void parked_call_resume(Call *call, const Message *retry);

/*
 * A modern server may have signed its requestState with a per-process key. So the retry must reach
 * the same instance, which is held meanwhile.
 */
typedef struct RequestState RequestState;

/* `state` is a JSON value. NULL unless it has been issued to this user. */
RequestState *request_state_find(Upstream *u, Slice user, Slice state);

/* Frees the state and returns its issuer, which is no longer held: give it a call at once. */
Translator *request_state_take(RequestState *state);
