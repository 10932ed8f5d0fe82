/* Finds the server and the session that an exchange is for, and admits it or turns it away. */
#pragma once

#include "pool/exchange.h"
#include "pool/pool.h"

/* `body` is a finished envelope for a POST, and NULL otherwise. */
void dispatch(Pool *pool, Exchange *x, const LinkOpen *open, const Envelope *body);

/* For what would begin a session, or is stateless and new. If not here, it ends the exchange. */
bool dispatch_may_begin_here(const Server *server, Exchange *x);

/* These end the exchange with a refusal. */
void dispatch_refuse(Server *server, Exchange *x, const char *cause);
void dispatch_refuse_session(Server *server, Exchange *x);
void dispatch_refuse_roots(Server *server, Exchange *x);
void dispatch_refuse_start(Server *server, Exchange *x, int error);
void dispatch_refuse_congested(Server *server, Exchange *x);
