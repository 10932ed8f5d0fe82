/*
 * The handshakes that the relay makes itself: for a session that is revived, for a client that has
 * made none, and for all the sessions of a shared process at once.
 */
#pragma once

#include "pool/call.h"

/* Keeps what a later process needs of the client's "initialize". */
void handshake_note(Session *session, const Message *request);

/* To be called before each request. It begins a handshake, unless the client's own will do. */
int handshake_prepare(Backend *b, const Session *session, Method method);

/* Answers an "initialize" for a shared process, now or when that has answered ours. */
void handshake_answer(Call *call);

/* Returns false if the backend is gone. */
bool handshake_on_reply(Backend *b, const Message *reply);
