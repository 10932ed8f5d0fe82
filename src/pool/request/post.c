/* Takes the messages of a POST to a session, one by one. */
#include "lib/era/client-message.h"
#include "lib/mcp/jsonrpc.h"
#include "lib/mcp/repair.h"
#include "pool/request/request-private.h"
#include "pool/service/lazy.h"

static void tell_of_loss(PoolSession *s, Post *post, const Message *request) {
    post_answer(post, request, 0, STATE_LOST_RESULT);
    pool_call_note_refused(s, post, request, OUTCOME_STATE_LOST,
                           "the server's state was lost, and the client is told (revive)");
    client_set_server_state(pool_session_client(s), SERVER_STATE_NONE);
}

/* The answer is the same as for one that does not exist. */
static void refuse_closed(PoolSession *s, Post *post, const Message *request, Slice name) {
    bool is_tool = request->method == METHOD_TOOL_CALL,
         is_prompt = request->method == METHOD_PROMPT_GET;
    bool is_resource = request->method == METHOD_READ || request->method == METHOD_SUBSCRIBE ||
                       method_names_skill(request->method);
    AUTO_BUFFER Buffer message = {0};

    if (is_tool || is_prompt || is_resource)
        buffer_printf(&message, "%s: %.*s",
                      is_tool     ? "Unknown tool"
                      : is_prompt ? "Unknown prompt"
                                  : "Resource not found",
                      SLICE_ARGS(name));
    else
        buffer_printf(&message, "Unknown prompt or resource");
    pool_call_note_refused(s, post, request, OUTCOME_REFUSED,
                           is_tool ? "the tool is closed to this user (tools)"
                                   : "it is closed to this user (prompts, resources)");
    post_answer(post, request,
                is_resource && !method_names_skill(request->method) &&
                        !client_info(pool_session_client(s))->is_stateless
                    ? JSONRPC_NO_SUCH_RESOURCE
                    : JSONRPC_INVALID_PARAMS,
                buffer_string(&message));
}

static void take_request(const Request *r, Post *post, const Message *given, bool tells_of_loss) {
    CLEANUP(envelope_free) Envelope *copy = NULL;
    Message own_named = *given, *m = &own_named;
    MessageName name;
    OwnAnswer own;

    switch (request_fate(r, m, &copy, tells_of_loss)) {
    case FATE_FORWARD:
        /* Admission has seen to a process, unless memory was lacking when it looked. */
        if (r->translator)
            pool_call_begin(r->session, post, r->translator, m);
        else
            post_answer(post, m, JSONRPC_INTERNAL_ERROR, CALL_NO_MEMORY);
        break;
    case FATE_REMEMBERED:
        lazy_session_answer(r->session, post, m);
        break;
    case FATE_RETRY:
        pool_call_retry(r->parked, post, m);
        break;
    case FATE_OWN_ANSWER:
        own = client_request_own_answer(pool_session_client(r->session), m);
        post_answer(post, m, own.code, own.text);
        break;
    case FATE_CLOSED:
        refuse_closed(
            r->session, post, m,
            message_name(given, message_has(given, FIELD_NAME) ? FIELD_NAME : FIELD_URI, &name));
        break;
    case FATE_STAND_IN:
        setup_server_answer(r->session, post, m);
        break;
    case FATE_STATE_LOST:
        tell_of_loss(r->session, post, m);
        break;
    }
}

void request_take_messages(const Request *r) {
    bool tells_of_loss = request_must_tell_of_loss(r);
    Post post;

    if (!post_begin(&post, pool_session_http(r->session), r->exchange))
        return;
    post.traceparent = r->open->traceparent;
    for (size_t i = 0; i < envelope_count(r->arrival.body); i++) {
        Message m = envelope_message(r->arrival.body, i);
        CLEANUP(envelope_free) Envelope *repaired = message_repair(&m);

        if (m.kind == MESSAGE_REQUEST) {
            post_take_request(&post, i, &m);
            take_request(r, &post, &m, tells_of_loss);
        } else
            client_message_take(pool_session_client(r->session), &m);
    }
    post_end(&post);
}
