/*
 * Serves a POST under 2026-07-28. Each gets a session with no id, which lasts as long as its one
 * call, so that routing, limits and slow clients are handled as for any other.
 */
#pragma once

#include "pool/session.h"

/* The front has validated it, but for its Mcp-Param-* headers. */
void stateless_serve(Server *server, Exchange *x, const Caller *caller, Slice headers,
                     const Message *m);
