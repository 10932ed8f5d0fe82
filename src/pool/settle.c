#include "pool/settle.h"

#include "era/listen-filter.h"
#include "era/to-legacy.h"
#include "pool/feed.h"
#include "pool/group.h"
#include "pool/handshake.h"
#include "pool/listen.h"
#include "pool/subscriptions.h"
#include "protocol/mcp/jsonrpc.h"

static bool answer_empty(Call *call) {
    AUTO_BUFFER Buffer empty = {0};

    buffer_append(&empty, SLICE("{}"));
    call_answer_with(call, &empty);
    return true;
}

static bool refuse(Call *call, int code, const char *message) {
    call_refuse(call, code, message);
    return true;
}

static bool settle_subscription(Call *call, const Message *request) {
    Backend *b = call->backend;

    if (b->is_modern && !listen_offers_resources(b->handshake.capabilities))
        return refuse(call, JSONRPC_METHOD_NOT_FOUND,
                      "Method not found: the server has no subscriptions");

    SubscriptionChange change = subscriptions_apply(call, message_get(request, FIELD_URI));
    if (change == SUBSCRIPTION_INVALID)
        return refuse(call, JSONRPC_INVALID_PARAMS, SUBSCRIPTION_REFUSAL);
    if (change == SUBSCRIPTION_FORWARD && !b->is_modern)
        return false;
    if (change == SUBSCRIPTION_FORWARD)
        feed_refresh(b);
    return answer_empty(call);
}

static bool settle_log_level(Call *call) {
    Backend *b = call->backend;

    if (call->log_level == LOG_LEVEL_NONE)
        return b->is_modern &&
               refuse(call, JSONRPC_INVALID_PARAMS, "Invalid params: there is no such level");
    if (!b->is_modern && (!group_is_shared(b->group) || b->log_level == LOG_LEVEL_NONE ||
                          call->log_level < b->log_level)) {
        b->log_level = call->log_level;
        return false;
    }
    session_set_log_level(call->session, call->log_level);
    return answer_empty(call);
}

static bool settle_stateless(Call *call, const Message *request) {
    Backend *b = call->backend;
    AUTO_BUFFER Buffer text = {0};

    if (call->method == METHOD_TOOL_CALL &&
        !param_rules_check(&b->param_rules, request, slice_of(call->session->param_headers), &text))
        return refuse(call, JSONRPC_HEADER_MISMATCH, buffer_string(&text));
    if (b->is_modern)
        return false;
    if (message_has(request, FIELD_REQUEST_STATE))
        return refuse(
            call, JSONRPC_INVALID_PARAMS,
            "Invalid params: requestState has expired, has been used, or is not for this request");

    if (call->method == METHOD_DISCOVER) {
        to_legacy_write_discovery(&text, b->handshake.result);
        call_answer_with(call, &text);
    } else if (call->method == METHOD_LISTEN) {
        listen_serve(call, message_get(request, FIELD_NOTIFICATIONS));
    } else
        return false;
    return true;
}

bool settle(Call *call, const Message *request) {
    const Backend *b = call->backend;

    if (session_is_stateless(call->session))
        return settle_stateless(call, request);

    switch (call->method) {
    case METHOD_INITIALIZE:
        if (!group_is_shared(b->group) && !b->is_modern)
            return false;
        handshake_answer(call);
        return true;
    case METHOD_PING:
        return b->is_modern && answer_empty(call);
    case METHOD_SET_LEVEL:
        return settle_log_level(call);
    case METHOD_SUBSCRIBE:
    case METHOD_UNSUBSCRIBE:
        return settle_subscription(call, request);
    default:
        return false;
    }
}
