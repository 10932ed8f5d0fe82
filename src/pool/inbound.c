#include "pool/inbound.h"

#include "pool/ask.h"
#include "pool/forward.h"
#include "pool/gate.h"
#include "pool/group.h"
#include "pool/handshake.h"
#include "pool/record.h"
#include "pool/roots.h"
#include "pool/server.h"
#include "protocol/mcp/jsonrpc.h"
#include "protocol/mcp/revision.h"

#define STATE_LOST_TEXT \
    "This call was not run. The server's process has been replaced since the last call, so the " \
    "server's state was lost: whatever it held in memory, such as an open transaction, a login " \
    "or a browser page, is gone. Set up again what is needed, and repeat the call."

typedef struct Inbound {
    Session *session;
    Stream *stream;
    uint32_t serial;
    Message message;
    bool must_tell; /* no tool call of this POST may run, since its sender knew of no loss */
} Inbound;

static bool must_tell(const Session *session) {
    return session->state == STATE_LOST && session->server->config->revive == REVIVE_NOTIFY;
}

bool inbound_needs_process(const Session *session, const Message *m) {
    return m->kind == MESSAGE_REQUEST && m->method != METHOD_PING && m->method != METHOD_DISCOVER &&
           m->method != METHOD_LISTEN && !(m->method == METHOD_TOOL_CALL && must_tell(session)) &&
           gate_allows_message(session, m);
}

static bool hides_roots(const Inbound *in) {
    return !in->session->server->config->client_roots;
}

static void answer_ourselves(const Inbound *in, int code, const char *text) {
    stream_answer_with(in->stream, in->serial, message_get(&in->message, FIELD_ID), code, text);
}

/* As a result, not an error, because that is what clients show to the model. */
static void tell_of_loss(const Inbound *in) {
    Session *session = in->session;

    answer_ourselves(in, 0,
                     "{\"content\":[{\"type\":\"text\",\"text\":\"" STATE_LOST_TEXT
                     "\"}],\"isError\":true}");
    record_refused_call(session, &in->message, OUTCOME_STATE_LOST,
                        "the server's state was lost, and the client is told (revive)");
    session_set_state(session, STATE_NONE);
}

static void begin_call(const Inbound *in) {
    const Message *m = &in->message;
    Backend *b = in->session->group->backend;
    Call *call;

    if (m->method == METHOD_INITIALIZE)
        handshake_note(in->session, m);
    if (handshake_prepare(b, in->session, m) == 0 &&
        (call = call_new(b, in->session, m, in->stream, in->serial)))
        forward_call(call, m);
    else
        answer_ourselves(in, JSONRPC_INTERNAL_ERROR, CALL_NO_MEMORY);
}

static void take_request(Inbound *in) {
    const Message *m = &in->message;
    Session *session = in->session;
    const Backend *b = session->group->backend;

    if (session->transport == TRANSPORT_SSE) {
        in->serial = session->last_ticket = session->last_ticket % UINT32_MAX + 1;
        stream_tell(in->stream, LINK_PENDING, in->serial, message_get(m, FIELD_ID));
        if (in->stream->exchange)
            session->last_owed = in->serial;
    }

    if (m->method == METHOD_DISCOVER || m->method == METHOD_LISTEN)
        answer_ourselves(in, JSONRPC_METHOD_NOT_FOUND, REVISION_DECLINED);
    else if (m->method == METHOD_PING && (!b || b->handshake.stage == STAGE_AWAITED))
        answer_ourselves(in, 0, "{}");
    else if (!gate_allows_message(session, m))
        gate_refuse_tool(session, in->stream, in->serial, m);
    else if (m->method == METHOD_TOOL_CALL && in->must_tell)
        tell_of_loss(in);
    else
        begin_call(in);
}

/* With no process there is nobody to tell, and none is started for it. */
static bool is_for_server(const Inbound *in) {
    const Message *m = &in->message;
    Backend *b = in->session->group->backend;

    if (!b || b->handshake.stage == STAGE_AWAITED || (hides_roots(in) && roots_are_carried(m)))
        return false;
    if (m->method == METHOD_INITIALIZED)
        return backend_is_ready(b) && !b->handshake.greeting;
    /* The token is the server's own, and could be that of a request to another client. */
    return m->method != METHOD_PROGRESS || !group_is_shared(b->group) || in->session->n_asks > 0;
}

static void take_other(const Inbound *in) {
    const Message *m = &in->message;
    Call *call;

    if (m->kind == MESSAGE_RESPONSE) {
        ask_answer(in->session, m);
    } else if (m->method == METHOD_CANCELLED) {
        if ((call = call_find(in->session, message_get(m, FIELD_REQUEST_ID))))
            call_cancel(call, m);
    } else if (is_for_server(in))
        forward_notification(in->session->group->backend, m);
}

void inbound_post(Session *session, Exchange *post, const Envelope *body) {
    bool is_sse = session->transport == TRANSPORT_SSE;
    Inbound in = {session,
                  is_sse ? session->main ?: stream_new_main(session) : stream_new(session, post),
                  .must_tell = must_tell(session)};

    if (!in.stream) {
        exchange_end(post, LINK_UNAVAILABLE, "Unavailable: the relay is out of memory");
        session_touch(session);
        return;
    }

    for (uint32_t i = 0; i < envelope_count(body); i++) {
        in.serial = i + 1;
        in.message = envelope_message(body, i);
        if (in.message.kind == MESSAGE_REQUEST)
            take_request(&in);
        else
            take_other(&in);
    }
    session_touch(session);
    if (is_sse)
        exchange_end(post, LINK_DONE, NULL);
    else
        stream_release(in.stream);
}
