/* Dispatches a client's request to a hub: answers it at once, or begins the right HubCall. */
#include "hub/serve/serve-private.h"
#include "hub/views/member-session.h"
#include "lib/mcp/handshake-params.h"

/* Saves the client's handshake for the members, with the revision that the hub has negotiated. */
static bool keep_handshake(HubSession *s, const Message *initialize) {
    AUTO_FREE char *kept = handshake_params_keep(initialize);
    Slice given = slice_of(kept), info = jtext_find(given, "clientInfo"),
          capabilities = jtext_find(given, "capabilities");
    AUTO_BUFFER Buffer handshake = {0};
    char storage[256];

    jwrite_to(
        &handshake,
        J_OBJECT(NULL,
                 J_RAW("protocolVersion", revision_or_latest(jtext_find(given, "protocolVersion"))),
                 J_RAW("capabilities", jtext_is_object(capabilities) ? capabilities : SLICE("{}")),
                 J_IF(jtext_is_object(info), J_RAW("clientInfo", info)),
                 J_IF(!jtext_is_object(info), J_RELAY_INFO("clientInfo"))));
    if (!kept || handshake.failed)
        return false;

    free(s->view->handshake);
    s->view->handshake = buffer_take(&handshake);
    session_note_client(
        s->session, jtext_string_content(jtext_find(info, "name"), storage, sizeof storage), true);
    return true;
}

static void set_log_level(HubSession *s, Post *post, const Message *request) {
    LogLevel level = log_level_read(message_get(request, FIELD_LEVEL));

    if (level == LOG_LEVEL_NONE) {
        post_answer(post, request, JSONRPC_INVALID_PARAMS,
                    "Invalid params: there is no such level");
        return;
    }
    if (s->view->kind == VIEW_SESSION) {
        s->view->log_level = level;
        session_note_change(s->session, false);
    }
    MEMBER_STATES_FOREACH(state, s->view)
        member_state_send_log_level(state);
    post_answer(post, request, 0, "{}");
}

/* Refused as a HubCall, so that the session ends with the failed call. */
static void refuse_large_handshake(HubCall *call) {
    hub_call_refuse(call, JSONRPC_INVALID_PARAMS,
                    "Invalid params: the handshake must be at most 16 KiB");
}

static const HubCallOps *ops_for(const HubSession *s, const Message *request) {
    if (method_only_asks(request->method))
        return method_lists(request->method) ? &list_ops : &initialize_ops;
    if (request->method == METHOD_LISTEN)
        return &listen_ops;
    if (request->method == METHOD_SKILLS_LIST ||
        (request->method == METHOD_TASKS_LIST && s->view->kind == VIEW_SESSION))
        return &gather_ops;
    return s->named_hub->config->search && search_tools_is_search(request) ? &search_ops
                                                                           : &forward_ops;
}

void hub_take_request(HubSession *s, Post *post, const Message *m) {
    static const HubCallOps oversized_initialize_ops = {sizeof(HubCall),
                                                        .advance = refuse_large_handshake};
    bool is_modern = s->view->kind == VIEW_STATELESS;

    if (m->method == METHOD_PING) {
        post_answer(post, m, 0, "{}");
    } else if (m->method == METHOD_SET_LEVEL) {
        set_log_level(s, post, m);
    } else if (is_modern ? m->method == METHOD_INITIALIZE
                         : m->method == METHOD_DISCOVER || m->method == METHOD_LISTEN) {
        post_answer(post, m, JSONRPC_METHOD_NOT_FOUND, REVISION_DECLINED);
    } else if (m->method == METHOD_INITIALIZE && !keep_handshake(s, m)) {
        hub_call_begin(s, post, &oversized_initialize_ops, m);
    } else {
        /* A client of HTTP+SSE may skip the handshake. */
        if (m->method != METHOD_INITIALIZE && s->view->kind == VIEW_SESSION &&
            !session_info(s->session)->is_initialized)
            session_note_initialized(s->session,
                                     jtext_find(slice_of(s->view->handshake), "protocolVersion"));
        hub_call_begin(s, post, ops_for(s, m), m);
    }
}
