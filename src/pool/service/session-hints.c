#include "pool/service/session-hints.h"

#include "pool/service/service-private.h"

ToolHint session_hints_find(const PoolSession *s, Slice name) {
    Placement *p = placement_of(s);
    ToolHint hint = tool_hints_find(&p->tool_hints, name);

    if (hint != TOOL_IS_UNKNOWN)
        return hint;
    /* Its lists may all have come from the cache. */
    tool_hints_note(&p->tool_hints, lazy_find_tools(s->service, &p->credentials));
    return tool_hints_find(&p->tool_hints, name);
}

void session_hints_note(const PoolSession *s, Slice result) {
    tool_hints_note(&placement_of(s)->tool_hints, result);
}

const ToolHints *worker_want_hints(Worker *w) {
    w->wants_hints = true;
    return w->has_hints && translator_knows_tools(w->translator) ? &w->hints : NULL;
}

void worker_note_hints(Worker *w, Slice result) {
    tool_hints_clear(&w->hints);
    if ((w->has_hints = w->wants_hints))
        tool_hints_note(&w->hints, result);
}
