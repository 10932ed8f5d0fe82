/* Takes the messages of a POST to a session, one by one. */
#include "era/client-message.h"
#include "pool/request/request-private.h"
#include "protocol/mcp/jsonrpc.h"
#include "protocol/mcp/repair.h"

#define STATE_LOST_TEXT \
    "This call was not run. The server's process has been replaced since the last call, so the " \
    "server's state was lost: whatever it held in memory, such as an open transaction, a login " \
    "or a browser page, is gone. Set up again what is needed, and repeat the call."

/* As a result, not an error, because that is what clients show to the model. */
static void tell_of_loss(PoolSession *s, Post *post, const Message *request) {
    post_answer(post, request, 0,
                "{\"content\":[{\"type\":\"text\",\"text\":\"" STATE_LOST_TEXT
                "\"}],\"isError\":true}");
    pool_call_note_refused(s, request, OUTCOME_STATE_LOST,
                           "the server's state was lost, and the client is told (revive)");
    client_set_server_state(pool_session_client(s), SERVER_STATE_NONE);
}

/* The answer is the same as for a tool that does not exist. */
static void refuse_tool(PoolSession *s, Post *post, const Message *request) {
    AUTO_BUFFER Buffer message = {0};
    MessageName name;

    buffer_printf(&message, "Unknown tool: %.*s",
                  SLICE_ARGS(message_name(request, FIELD_NAME, &name)));
    pool_call_note_refused(s, request, OUTCOME_REFUSED, "the tool is closed to this user (tools)");
    post_answer(post, request, JSONRPC_INVALID_PARAMS, buffer_string(&message));
}

static void take_request(const Request *r, Post *post, const Message *m, bool tells_of_loss) {
    OwnAnswer own;

    switch (request_fate(r, m, tells_of_loss)) {
    case FATE_FORWARD:
        pool_call_begin(r->session, post, r->translator, m);
        break;
    case FATE_RETRY:
        pool_call_retry(r->parked, post, m);
        break;
    case FATE_OWN_ANSWER:
        own = client_request_own_answer(pool_session_client(r->session), m);
        post_answer(post, m, own.code, own.text);
        break;
    case FATE_CLOSED_TOOL:
        refuse_tool(r->session, post, m);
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
    for (size_t i = 0; i < envelope_count(r->arrival.body); i++) {
        Message m = envelope_message(r->arrival.body, i);
        CLEANUP(envelope_free) Envelope *mended = message_repair(&m);

        if (m.kind == MESSAGE_REQUEST) {
            post_take_request(&post, i, &m);
            take_request(r, &post, &m, tells_of_loss);
        } else
            client_message_take(pool_session_client(r->session), &m);
    }
    post_end(&post);
}
