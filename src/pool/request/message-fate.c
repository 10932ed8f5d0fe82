#include "lib/era/client-message.h"
#include "lib/json/json-text.h"
#include "lib/mcp/repair.h"
#include "lib/mcp/revision.h"
#include "pool/request/request-private.h"
#include "pool/service/lazy.h"

bool request_must_tell_of_loss(const Request *r) {
    return client_info(pool_session_client(r->session))->server_state == SERVER_STATE_LOST &&
           r->server->config.revive == REVIVE_NOTIFY;
}

/* An MCP App calls its server's tools by their own names, whatever the list says. */
static bool may_run_apps(const Request *r, const Message *request) {
    Slice capabilities = message_get(request, FIELD_META_CAPABILITIES);

    if (!capabilities.data && r->session)
        capabilities = jtext_find(slice_of(client_info(pool_session_client(r->session))->handshake),
                                  "capabilities");
    return jtext_find(jtext_find(capabilities, "extensions"), EXTENSION_APPS).data;
}

bool request_use_own_name(const Request *r, Message *request, Envelope **copy) {
    const Renames *renames = &r->server->config.renames;
    Slice name = message_get(request, FIELD_NAME);
    AUTO_BUFFER Buffer own = {0}, text = {0};

    if (request->method != METHOD_TOOL_CALL || renames->count == 0)
        return true;

    const Rename *rename = renames_find_new(renames, name);
    if (!rename)
        return !(rename = renames_find(renames, name)) || !rename->name || may_run_apps(r, request);

    json_write_string(&own, rename->tool);

    Rope renamed = message_edited(request, &(RopeEdit){name, buffer_slice(&own)}, 1);
    rope_write(&text, &renamed);
    return !own.failed && (*copy = message_rewrite(request, &text));
}

Fate request_fate(const Request *r, Message *request, Envelope **copy, bool tells_of_loss) {
    bool is_known = request_use_own_name(r, request, copy);

    if (r->parked && is_known)
        return FATE_RETRY;
    if (client_request_own_answer(pool_session_client(r->session), request).text)
        return FATE_OWN_ANSWER;
    if (r->credentials.is_lacking)
        return lazy_session_can_answer(r->session, request) ? FATE_REMEMBERED : FATE_STAND_IN;
    if (setup_server_is_called(r->server, request))
        return FATE_STAND_IN;
    if (!is_known || !access_allows_request(&r->server->config.access, &r->arrival.caller, request))
        return FATE_CLOSED;
    if (request->method == METHOD_TOOL_CALL && tells_of_loss)
        return FATE_STATE_LOST;
    return !r->translator && lazy_session_can_answer(r->session, request) ? FATE_REMEMBERED
                                                                          : FATE_FORWARD;
}
