/* Passes a call to its process and the reply back, each in the era that its receiver speaks. */
#pragma once

#include "pool/call.h"

/* These two wait for the handshake if need be. A call may be answered, and gone, at once. */
void forward_call(Call *call, const Message *request);
void forward_notification(Backend *b, const Message *notification);

/* To be called when the handshake has passed. */
void forward_postponed(Backend *b);

/* Writes the request again, with what a modern server has asked for. */
void forward_retry(Call *call, Slice responses, Slice state);

void forward_reply(Call *call, const Message *reply);
