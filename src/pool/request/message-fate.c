#include "era/client-message.h"
#include "pool/request/request-private.h"

bool request_must_tell_of_loss(const Request *r) {
    return client_info(pool_session_client(r->session))->server_state == SERVER_STATE_LOST &&
           r->server->config.revive == REVIVE_NOTIFY;
}

Fate request_fate(const Request *r, const Message *request, bool tells_of_loss) {
    if (r->parked)
        return FATE_RETRY;
    if (client_request_own_answer(pool_session_client(r->session), request).text)
        return FATE_OWN_ANSWER;
    if (!access_allows_request(&r->server->config.access, &r->arrival.caller, request))
        return FATE_CLOSED_TOOL;
    return request->method == METHOD_TOOL_CALL && tells_of_loss ? FATE_STATE_LOST : FATE_FORWARD;
}
