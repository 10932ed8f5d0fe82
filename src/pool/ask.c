#include "pool/ask.h"

#include "base/text.h"
#include "pool/audience.h"
#include "pool/call.h"
#include "pool/group.h"
#include "pool/roots.h"
#include "pool/server.h"
#include "protocol/json-text.h"
#include "protocol/jsonrpc.h"

#define ASKS_MAX 1024
#define HELD_SIZE_MAX (64 * KIB)

typedef struct Ask {
    Backend *backend;
    Session *session;
    List backend_node, session_node;
    uint64_t our_id;
    Timer timer;
    Buffer held; /* the request, while there is no stream for it */
    Slice id;    /* the server's */
    char storage[];
} Ask;

static void ask_free(Ask *ask) {
    ask->session->n_asks--;
    list_remove(&ask->backend_node);
    list_remove(&ask->session_node);
    timer_stop(&ask->timer);
    buffer_clear(&ask->held);
    free(ask);
}

void ask_withdraw_all(Backend *b) {
    LIST_FOREACH(Ask, ask, &b->asks, backend_node) {
        AUTO_BUFFER Buffer text = {0};

        jsonrpc_write_cancellation(&text, ask->our_id, "The server's process has ended");
        Rope cancellation = rope_of(buffer_slice(&text), NULL);
        if (ask->held.size == 0 && !text.failed)
            session_notify(ask->session, AFFINITY_SESSION, &cancellation);
        ask_free(ask);
    }
}

void ask_refuse(Backend *b, Slice id, int code, const char *why) {
    AUTO_BUFFER Buffer message = {0}, error = {0};

    if (!jsonrpc_is_valid_id(id))
        return;
    server_warn(b->group->server, "its request gets no answer from the client: %s", why);
    buffer_printf(&message, "The relay has no answer from the client: %s", why);
    jsonrpc_write_error(&error, id, code, buffer_string(&message));
    backend_write_own(b, &error);
}

void ask_refuse_all(Session *session, const char *why) {
    LIST_FOREACH(Ask, ask, &session->asks, session_node) {
        if (why)
            ask_refuse(ask->backend, ask->id, JSONRPC_SERVER_ERROR, why);
        ask_free(ask);
    }
}

static bool ask_deliver(Ask *ask, const Rope *request) {
    Stream *stream = session_choose_stream(ask->session, AFFINITY_CALL, true);

    if (!stream)
        return false;
    stream_send(stream, request);
    timer_start(&ask->timer, &ask->session->server->ask_timers);
    return true;
}

static void ask_give_up(Ask *ask, bool delivered) {
    if (delivered)
        ask_refuse(ask->backend, ask->id, JSONRPC_TIMEOUT, "it took too long (requestTimeout)");
    else
        ask_refuse(ask->backend, ask->id, JSONRPC_SERVER_ERROR, "it has no open stream");
    ask_free(ask);
}

void ask_on_timeout(Timer *timer) {
    Ask *ask = CONTAINER_OF(timer, Ask, timer);

    ask_give_up(ask, ask->held.size == 0);
}

static void ask_put(Ask *ask, const Message *request) {
    Server *server = ask->session->server;
    Decimal digits;
    RopeEdit edit = message_replace(request, FIELD_ID, decimal_format(&digits, ask->our_id));
    Rope rewritten = message_edited(request, &edit, 1);

    if (ask_deliver(ask, &rewritten))
        return;
    if (rewritten.size <= HELD_SIZE_MAX)
        rope_write(&ask->held, &rewritten);
    if (ask->held.size != rewritten.size)
        ask_give_up(ask, false);
    else if (session_choose_stream(ask->session, AFFINITY_CALL, false))
        timer_start(&ask->timer, &server->awaited_asks);
    else
        timer_start(&ask->timer, &server->pool->held_asks);
}

static void answer_ping(Backend *b, Slice id) {
    AUTO_BUFFER Buffer reply = {0};

    jsonrpc_write_result(&reply, id, "{}");
    backend_write_own(b, &reply);
}

void ask_begin(Backend *b, const Message *request) {
    Server *server = b->group->server;
    Session *session = audience_of(b);
    Slice id = message_get(request, FIELD_ID);
    Ask *ask = NULL;

    if (request->method == METHOD_PING && group_is_shared(b->group))
        answer_ping(b, id);
    else if (request->method == METHOD_ROOTS_LIST && !server->config->client_roots)
        ask_refuse(b, id, JSONRPC_METHOD_NOT_FOUND, ROOTS_REFUSAL);
    else if (server->unlisted)
        ask_refuse(b, id, JSONRPC_SERVER_ERROR, ASK_UNREACHABLE);
    else if (!session)
        ask_refuse(b, id, JSONRPC_SERVER_ERROR, AUDIENCE_UNKNOWN);
    else if (session->n_asks >= ASKS_MAX || !(ask = malloc(sizeof *ask + id.size)))
        ask_refuse(b, id, JSONRPC_SERVER_ERROR, "too many requests wait for it");
    if (!ask)
        return;

    *ask = (Ask){.backend = b,
                 .session = session,
                 .our_id = ++session->last_ask,
                 .id = {ask->storage, id.size}};
    slice_copy_to(ask->storage, id);
    timer_init(&ask->timer);
    list_init(&ask->backend_node);
    list_init(&ask->session_node);
    list_append(&b->asks, &ask->backend_node);
    list_append(&session->asks, &ask->session_node);
    session->n_asks++;
    ask_put(ask, request);
}

void ask_deliver_held(Session *session) {
    LIST_FOREACH(Ask, ask, &session->asks, session_node) {
        Rope request = rope_of(buffer_slice(&ask->held), NULL);

        if (request.size > 0 && ask_deliver(ask, &request))
            buffer_clear(&ask->held);
    }
}

void ask_answer(Session *session, const Message *response) {
    uint64_t our_id = jsonrpc_parse_own_id(message_get(response, FIELD_ID));

    LIST_FOREACH(Ask, ask, &session->asks, session_node) {
        if (ask->our_id != our_id)
            continue;

        RopeEdit edit = message_replace(response, FIELD_ID, ask->id);
        Rope answer = message_edited(response, &edit, 1);
        /* Not postponed: a server may need the answer to finish the handshake. */
        process_write(ask->backend->process, &answer);
        ask_free(ask);
        return;
    }
}

void ask_cancel(Backend *b, const Message *notification) {
    LIST_FOREACH(Ask, ask, &b->asks, backend_node) {
        if (!slice_equal(ask->id, message_get(notification, FIELD_REQUEST_ID)))
            continue;

        Decimal digits;
        RopeEdit edit =
            message_replace(notification, FIELD_REQUEST_ID, decimal_format(&digits, ask->our_id));
        Rope cancellation = message_edited(notification, &edit, 1);
        if (ask->held.size == 0)
            session_notify(ask->session, AFFINITY_CALL, &cancellation);
        ask_free(ask);
        return;
    }
}
