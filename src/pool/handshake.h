/*
 * How a new process is first spoken to, and how a server's era is learned from that.
 *
 * A session's own process gets its client's "initialize". The relay makes the handshake itself for
 * a session that is revived or has made none, and for a shared process. It sends server/discover
 * first for a stateless client, and second if "initialize" is refused. So a server that only ever
 * has clients of its own era never hears of the other.
 */
#pragma once

#include "pool/call.h"

/* Keeps what a later process needs of the client's "initialize". */
void handshake_note(Session *session, const Message *request);

/* To be called before each request. It begins a handshake, unless the client's own will do. */
int handshake_prepare(Backend *b, const Session *session, const Message *request);

/* For the reply to a client's own "initialize". Says whether it has kept the call, to ask anew. */
bool handshake_on_clients_reply(Call *call, const Message *reply);

/* Says whether the reply was to a request of the handshake's. The backend may then be gone. */
bool handshake_take_reply(Backend *b, uint64_t id, const Message *reply);

/* Answers an "initialize" from the greeting. */
void handshake_answer(Call *call);

/* Says whether it has dealt with the end, as one that server/discover may have caused. */
bool handshake_survive(Backend *b, const Ending *ending);

/* Asks for the tools, whose schemas say which Mcp-Param-* headers a call must have. */
void handshake_list_tools(Backend *b);

void handshake_clear(Handshake *h);
void handshake_on_tick(Timer *timer);

#define HANDSHAKE_TICK (250 * MSEC)
