#include "pool/ask.h"

#include "base/text.h"
#include "pool/roots.h"
#include "pool/server.h"
#include "protocol/json-text.h"
#include "protocol/jsonrpc.h"

#define ASKS_MAX 1024
#define HELD_SIZE_MAX (64 * KIB)

typedef struct Ask {
    Backend *backend;
    List node;
    uint64_t our_id;
    Timer timer;
    Buffer held; /* the request, while there is no stream for it */
    Slice id;    /* the server's */
    char storage[];
} Ask;

static void ask_free(Ask *ask) {
    ask->backend->n_asks--;
    list_remove(&ask->node);
    timer_stop(&ask->timer);
    buffer_clear(&ask->held);
    free(ask);
}

void ask_forget_all(Backend *b) {
    LIST_FOREACH(Ask, ask, &b->asks, node)
        ask_free(ask);
}

static bool is_valid_id(Slice id) {
    JsonScanner scanner;

    json_scanner_init(&scanner, NULL, 0);
    return (json_is_string(id) || json_is_number(id)) &&
           json_scanner_run(&scanner, id, true) == JSON_SCAN_ITEM && scanner.end == id.size;
}

void ask_refuse(Backend *b, Slice id, int code, const char *why) {
    AUTO_BUFFER Buffer message = {0}, error = {0};

    if (!is_valid_id(id))
        return;
    server_warn(b->session->server, "its request gets no answer from the client: %s", why);
    buffer_printf(&message, "The relay has no answer from the client: %s", why);
    jsonrpc_write_error(&error, id, code, buffer_string(&message));
    backend_write_own(b, &error);
}

void ask_refuse_all(Backend *b, const char *why) {
    LIST_FOREACH(Ask, ask, &b->asks, node)
        ask_refuse(b, ask->id, JSONRPC_SERVER_ERROR, why);
    ask_forget_all(b);
}

static bool ask_deliver(Ask *ask, const Rope *request) {
    Session *session = ask->backend->session;

    if (!session_deliver(session, AFFINITY_CALL, request))
        return false;
    timer_start(&ask->timer, &session->server->ask_timers);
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

void ask_begin(Backend *b, const Message *request) {
    Server *server = b->session->server;
    Slice id = message_get(request, FIELD_ID);

    if (request->method == METHOD_ROOTS_LIST && !server->config->client_roots) {
        ask_refuse(b, id, JSONRPC_METHOD_NOT_FOUND, ROOTS_REFUSAL);
        return;
    }

    if (server->unlisted) {
        ask_refuse(b, id, JSONRPC_SERVER_ERROR, ASK_UNREACHABLE);
        return;
    }

    Ask *ask = b->n_asks < ASKS_MAX ? malloc(sizeof *ask + id.size) : NULL;
    if (!ask) {
        ask_refuse(b, id, JSONRPC_SERVER_ERROR, "too many requests wait for it");
        return;
    }

    *ask = (Ask){.backend = b, .our_id = ++b->last_id, .id = {ask->storage, id.size}};
    slice_copy_to(ask->storage, id);
    timer_init(&ask->timer);
    list_init(&ask->node);
    list_append(&b->asks, &ask->node);
    b->n_asks++;

    Decimal digits;
    RopeEdit edit = message_replace(request, FIELD_ID, decimal_format(&digits, ask->our_id));
    Rope rewritten = message_edited(request, &edit, 1);
    if (ask_deliver(ask, &rewritten))
        return;

    if (rewritten.size <= HELD_SIZE_MAX)
        rope_write(&ask->held, &rewritten);
    if (ask->held.size == rewritten.size)
        timer_start(&ask->timer, &server->pool->held_asks);
    else
        ask_give_up(ask, false);
}

void ask_deliver_held(Backend *b) {
    LIST_FOREACH(Ask, ask, &b->asks, node) {
        Rope request = rope_of(buffer_slice(&ask->held), NULL);

        if (request.size > 0 && ask_deliver(ask, &request))
            buffer_clear(&ask->held);
    }
}

void ask_answer(Backend *b, const Message *response) {
    uint64_t our_id = jsonrpc_parse_own_id(message_get(response, FIELD_ID));

    LIST_FOREACH(Ask, ask, &b->asks, node) {
        if (ask->our_id != our_id)
            continue;

        RopeEdit edit = message_replace(response, FIELD_ID, ask->id);
        Rope answer = message_edited(response, &edit, 1);
        /* Not postponed: a server may need the answer to finish the handshake. */
        process_write(b->process, &answer);
        ask_free(ask);
        return;
    }
}

void ask_cancel(Backend *b, const Message *notification) {
    LIST_FOREACH(Ask, ask, &b->asks, node) {
        if (!slice_equal(ask->id, message_get(notification, FIELD_REQUEST_ID)))
            continue;

        Decimal digits;
        RopeEdit edit =
            message_replace(notification, FIELD_REQUEST_ID, decimal_format(&digits, ask->our_id));
        Rope cancellation = message_edited(notification, &edit, 1);
        if (ask->held.size == 0)
            session_notify(b->session, AFFINITY_CALL, &cancellation);
        ask_free(ask);
        return;
    }
}
