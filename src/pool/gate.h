/* Holds each exchange to its server's settings on users: `allow`, the caps, and credentials. */
#pragma once

#include "pool/session.h"

/* Those that say whether the exchange may go on have ended it if it may not. */

/* `allow` and the call rate. `body` may be NULL. */
bool gate_admit(Server *server, Exchange *x, const Caller *caller, const Envelope *body);

bool gate_make_room_for_session(Server *server, Exchange *x, const Caller *caller);

/* For a stateless session that has just been made. */
bool gate_admit_stateless(const Session *session, Exchange *x);

bool gate_read_credentials(Server *server, Exchange *x, const Caller *caller,
                           Credentials *credentials);

/* Moves the session to the process for the caller's credentials. If not, it may have ended. */
bool gate_bind(Session *session, Exchange *x, const Caller *caller);

/* Whether the message is anything but a call of a tool that is closed to the session's user. */
bool gate_allows_message(const Session *session, const Message *m);

/* The answer to one that is: the same as for a tool that does not exist. */
void gate_refuse_tool(Session *session, Stream *stream, uint32_t serial, const Message *request);

/* After a change of `allow`: ends what is open for those who are no longer welcome. */
void gate_expel(Server *server);
