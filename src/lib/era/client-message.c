#include "lib/era/era-private.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/revision.h"
#include "lib/mcp/roots.h"

OwnAnswer client_request_own_answer(const Client *client, const Message *request) {
    const Translator *t = translator_of_group(client_group(client));

    if (client_info(client)->is_stateless)
        return (OwnAnswer){0};
    if (request->method == METHOD_DISCOVER || request->method == METHOD_LISTEN)
        return (OwnAnswer){JSONRPC_METHOD_NOT_FOUND, REVISION_DECLINED};
    if (request->method == METHOD_PING && (!t || t->handshake.state == HANDSHAKE_NOT_BEGUN))
        return (OwnAnswer){0, "{}"};
    return (OwnAnswer){0};
}

static bool is_for_server(const Translator *t, const Client *client, const Message *m) {
    if (t->handshake.state == HANDSHAKE_NOT_BEGUN ||
        (!settings_of(t)->client_roots && roots_are_carried(m)))
        return false;
    /* Standard notifications refer to a session, or to an id that only their sender knows. */
    if (client_info(client)->is_stateless)
        return t->is_modern && m->method == METHOD_OTHER && translator_congestion(t) == 0;
    if (m->method == METHOD_INITIALIZED)
        return handshake_is_done(t) && !t->handshake.init_result && !t->handshake.is_confirmed;
    /* The progress token is the server's, and could belong to a request to another client. */
    return m->method != METHOD_PROGRESS || !group_is_shared(t->group) ||
           server_request_next(client, NULL);
}

void client_message_take(Client *client, const Message *m) {
    Translator *t = translator_of_group(client_group(client));
    Call *call;

    if (m->kind == MESSAGE_RESPONSE) {
        server_request_take_response(client, m);
    } else if (m->method == METHOD_CANCELLED) {
        if ((call = call_find_in_client(client, message_get(m, FIELD_REQUEST_ID))))
            call_cancel(call, m);
    } else if (t && is_for_server(t, client, m))
        forward_notification(t, m);
}
