/*
 * A server that cannot read a request answers with an error whose id is null. The error is assigned
 * to a call by elimination, once all other calls in flight have their replies.
 */
#include "lib/backend/attribution.h"
#include "lib/era/era-private.h"
#include "lib/mcp/jsonrpc.h"

void unnamed_error_find_call(Translator *t) {
    UnnamedError *e = &t->unnamed;
    Call *call = NULL;
    size_t n = e->message ? call_count_unanswered(t->backend, e->last_id, &call) : 0;

    if (n == 1 && attribution_find(t->backend, &e->message->message, false) == call_client(call))
        call_note_unnamed_error(call, message_get(&e->message->message, FIELD_ERROR));
    if (n < 2)
        kept_message_free(&e->message);
}

void unnamed_error_take(Translator *t, const Message *m) {
    UnnamedError *e = &t->unnamed;

    /* A server that parsed a request's method has its id too, so this is about a notification. */
    if (jsonrpc_error_code(m) == JSONRPC_METHOD_NOT_FOUND)
        return;
    kept_message_free(&e->message);
    e->message = kept_message_new(m);
    e->last_id = backend_last_id(t->backend);
    unnamed_error_find_call(t);
}
