/*
 * A session's call on a modern server that has answered "input_required". The relay puts its
 * questions to the client as real requests, and then sends the call again with the answers.
 */
#pragma once

#include "pool/call.h"

/* A server that asks for nothing wants time, and is not called again at once. */
#define ROUND_PAUSE (250 * MSEC)

/* Says whether the reply was such a one. The call may then have failed, and be gone. */
bool round_begin(Call *call, const Message *reply);

/* `key` is the server's, as a JSON string. */
void round_take_answer(Call *call, Slice key, const Message *response);

void round_fail(Call *call, const char *why);
void round_free(Round **round);
void round_on_paused(Timer *timer);
