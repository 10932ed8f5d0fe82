/*
 * The hints of a session's tools. That is kept for each placement, since a server may list
 * a tool otherwise for other credentials.
 */
#pragma once

#include "lib/mcp/tool-hints.h"
#include "pool/service/pool-session.h"

/* `name` is a JSON string. */
ToolHint session_hints_find(const PoolSession *s, Slice name);

/* Takes a result of tools/list that the session gets. */
void session_hints_note(const PoolSession *s, Slice result);

/*
 * Returns the hints of this process's present tools, or NULL until translator_await_tools() has
 * fetched them. A process keeps them only once they have been wanted.
 */
const ToolHints *worker_want_hints(Worker *w);
/* Takes a whole list that the relay has fetched. */
void worker_note_hints(Worker *w, Slice result);
