#include "pool/inbound.h"

#include <stdio.h>

#include "base/text.h"
#include "pool/ask.h"
#include "pool/call.h"
#include "pool/roots.h"
#include "pool/server.h"
#include "protocol/json-text.h"
#include "protocol/jsonrpc.h"
#include "protocol/revision.h"

typedef struct Inbound {
    Session *session;
    Exchange *post;
    uint32_t ticket;
    Message message;
} Inbound;

bool inbound_needs_process(const Message *m) {
    return m->kind == MESSAGE_REQUEST && m->method != METHOD_PING && m->method != METHOD_DISCOVER;
}

static bool hides_roots(const Inbound *in) {
    return !in->session->server->config->client_roots;
}

/* With an empty result if `code` is 0. */
static void answer_ourselves(const Inbound *in, int code, const char *text) {
    Slice id = message_get(&in->message, FIELD_ID);
    AUTO_BUFFER Buffer reply = {0};

    if (code == 0)
        jsonrpc_write_result(&reply, id, "{}");
    else
        jsonrpc_write_error(&reply, id, code, text);

    Rope rope = rope_of(buffer_slice(&reply), NULL);
    if (reply.failed)
        return;
    if (in->session->transport == TRANSPORT_SSE)
        exchange_send(in->session->stream, 0, &rope);
    else
        exchange_send(in->post, in->ticket, &rope);
}

/* `call` is NULL for a notification. */
static void forward(const Inbound *in, const Call *call) {
    const Message *m = &in->message;
    RopeEdit edits[ROPE_EDITS_MAX] = {0};
    Decimal digits;

    if (hides_roots(in))
        roots_hide_capability(m, edits);
    if (call) {
        /* The id serves as the progress token too. */
        edits[2] = message_replace(m, FIELD_ID, decimal_format(&digits, call->entry.key));
        if (call->progress_token.data)
            edits[3] = message_replace(m, FIELD_META_PROGRESS_TOKEN, edits[2].replacement);
    }

    Rope rope = message_edited(m, edits, ELEMENTSOF(edits));
    backend_write(in->session->backend, &rope);
}

static void note_client(const Inbound *in) {
    char storage[256];
    Slice info = json_find(message_get(&in->message, FIELD_PARAMS), "clientInfo");
    Slice name = json_string_content(json_find(info, "name"), storage, sizeof storage);

    snprintf(in->session->client, sizeof in->session->client, "%.*s", SLICE_ARGS(name));
}

static void take_request(const Inbound *in) {
    const Message *m = &in->message;
    Backend *b = in->session->backend;
    Call *call;

    if (m->method == METHOD_INITIALIZE)
        note_client(in);
    if (m->method == METHOD_DISCOVER) {
        answer_ourselves(in, JSONRPC_METHOD_NOT_FOUND, REVISION_DECLINED);
    } else if (m->method == METHOD_PING && (!b || b->handshake == HANDSHAKE_AWAITED)) {
        answer_ourselves(in, 0, NULL);
    } else if (backend_prepare(b, m->method) == 0 &&
               (call = call_new(b, m, in->post, in->ticket))) {
        forward(in, call);
    } else
        answer_ourselves(in, JSONRPC_INTERNAL_ERROR, "The relay is out of memory");
}

/* With no process there is nobody to tell, and none is started for it. */
static void take_other(const Inbound *in) {
    const Message *m = &in->message;
    Backend *b = in->session->backend;
    Call *call;

    if (!b || b->handshake == HANDSHAKE_AWAITED)
        return;
    if (m->kind == MESSAGE_RESPONSE) {
        ask_answer(b, m);
    } else if (m->method == METHOD_CANCELLED) {
        if ((call = call_find(in->session, message_get(m, FIELD_REQUEST_ID))))
            call_cancel(call, m);
    } else if (!hides_roots(in) || !roots_are_carried(m)) {
        forward(in, NULL);
        backend_touch(b);
    }
}

void inbound_post(Session *session, Exchange *post, const Envelope *body) {
    post->owner = session;
    post->abandoned = call_on_post_abandoned;
    exchange_charge_to(post, &session->backlog);
    exchange_hold(post);

    for (uint32_t i = 0; i < envelope_count(body); i++) {
        Inbound in = {session, post, i + 1, envelope_message(body, i)};

        if (in.message.kind == MESSAGE_REQUEST)
            take_request(&in);
        else
            take_other(&in);
    }
    session_touch(session);
    exchange_release(post);
}
