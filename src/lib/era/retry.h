/* A stateless request with a requestState, which goes on with an earlier one. */
#pragma once

#include "lib/era/translator.h"

/*
 * On an old server, the earlier call is still there, parked. It is found only for the same user and
 * the same request. If its Mcp-Param-* headers lie, it is not, and so is refused as any other is.
 */
Call *parked_call_find(Upstream *u, Slice user, const Message *retry, Slice param_headers);

/* After call_take_over(). Gives the server the answers. The call may be gone at once. */
void parked_call_resume(Call *call, const Message *retry);

/*
 * A modern server may have signed its requestState with a key of one process's own. So the retry
 * must reach the same instance, which is held meanwhile.
 */
typedef struct RequestState RequestState;

/* `state` is a JSON value. NULL unless it has been issued to this user. */
RequestState *request_state_find(Upstream *u, Slice user, Slice state);

/* Frees it, and gives who has issued it. That is no longer held, so it must get a call at once. */
Translator *request_state_take(RequestState *state);
