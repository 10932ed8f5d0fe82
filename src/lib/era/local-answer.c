/* The requests that the relay answers in a server's place, once the handshake is done. */
#include "lib/era/era-private.h"
#include "lib/era/listen-filter.h"
#include "lib/era/to-legacy.h"
#include "lib/era/to-modern.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"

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

/* Builds the answer from the result of the relay's own handshake. */
static void answer_initialize(const Translator *t, Call *call) {
    Client *client = call_client(call);
    Slice wanted = jtext_find(slice_of(client_info(client)->handshake), "protocolVersion");
    AUTO_BUFFER Buffer result = {0};

    (t->is_modern ? to_modern_write_init_result
                  : to_legacy_write_init_result)(&result, t->handshake.result, wanted);
    client_note_initialized(client, call,
                            result.failed ? SLICE_NONE
                                          : jtext_find(buffer_slice(&result), "protocolVersion"));
    call_answer_with(call, &result);
}

static bool answer_subscription(Translator *t, Call *call, const Message *request) {
    if (t->is_modern && !listen_offers_resources(t->handshake.capabilities))
        return refuse(call, JSONRPC_METHOD_NOT_FOUND,
                      "Method not found: the server has no subscriptions");

    SubscriptionChange change = subscription_apply(call, message_get(request, FIELD_URI));
    if (change == SUBSCRIPTION_INVALID)
        return refuse(call, JSONRPC_INVALID_PARAMS, SUBSCRIPTION_REFUSAL);
    if (change == SUBSCRIPTION_FORWARD && !t->is_modern)
        return false;
    if (change == SUBSCRIPTION_FORWARD)
        upstream_listen_note_change(t);
    return answer_empty(call);
}

static bool answer_log_level(Translator *t, Call *call) {
    LogLevel level = call_info(call)->log_level;

    if (level == LOG_LEVEL_NONE)
        return t->is_modern &&
               refuse(call, JSONRPC_INVALID_PARAMS, "Invalid params: there is no such level");
    if (!t->is_modern &&
        (!group_is_shared(t->group) || t->log_level == LOG_LEVEL_NONE || level < t->log_level)) {
        t->log_level = level;
        return false;
    }
    client_set_log_level(call_client(call), level);
    return answer_empty(call);
}

static bool answer_stateless(Translator *t, Call *call, const Message *request) {
    Slice headers = slice_of(client_info(call_client(call))->param_headers);
    AUTO_BUFFER Buffer text = {0};

    if (request->method == METHOD_TOOL_CALL &&
        !param_rules_check(&t->lists.param_rules, request, headers, &text))
        return refuse(call, JSONRPC_HEADER_MISMATCH, buffer_string(&text));
    if (t->is_modern && request->method == METHOD_LISTEN)
        listen_note_filter(call, message_get(request, FIELD_NOTIFICATIONS));
    if (t->is_modern)
        return false;
    if (message_has(request, FIELD_REQUEST_STATE))
        return refuse(
            call, JSONRPC_INVALID_PARAMS,
            "Invalid params: requestState has expired, has been used, or is not for this request");

    if (request->method == METHOD_DISCOVER) {
        to_legacy_write_discovery(&text, t->handshake.result);
        call_answer_with(call, &text);
    } else if (request->method == METHOD_LISTEN) {
        listen_serve(call, message_get(request, FIELD_NOTIFICATIONS));
    } else
        return url_elicitation_take_retry(call, request);
    return true;
}

bool local_answer(Call *call, const Message *request) {
    Translator *t = translator_of_call(call);

    if (call_is_stateless(call))
        return answer_stateless(t, call, request);

    switch (request->method) {
    case METHOD_INITIALIZE:
        if (!group_is_shared(t->group) && !t->is_modern)
            return false;
        answer_initialize(t, call);
        return true;
    case METHOD_PING:
        return t->is_modern && answer_empty(call);
    case METHOD_SET_LEVEL:
        return answer_log_level(t, call);
    case METHOD_SUBSCRIBE:
    case METHOD_UNSUBSCRIBE:
        return answer_subscription(t, call, request);
    default:
        return false;
    }
}
