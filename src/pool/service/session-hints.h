/*
 * Which tools are read-only for a session. That is kept for each placement, since a server may list
 * a tool otherwise for other credentials.
 */
#pragma once

#include "lib/mcp/tool-hints.h"
#include "pool/service/pool-session.h"

/* `name` is a JSON string. */
bool session_hints_say_read_only(const PoolSession *s, Slice name);

/* Takes a result of tools/list that the session gets. */
void session_hints_note(const PoolSession *s, Slice result);
