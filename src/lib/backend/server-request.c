#include "lib/backend/backend-private.h"
#include "lib/base/text.h"
#include "lib/mcp/jsonrpc.h"

/* Per client. */
#define REQUESTS_MAX 1024
#define HELD_SIZE_MAX (64 * KIB)

struct ServerRequest {
    Backend *backend;
    Client *client;
    List backend_node, client_node;
    Call *call; /* if it is one of that call's "inputRequests" */
    const InputOps *ops;
    uint64_t our_id;
    bool is_ping;
    Timer timer;
    Buffer held;
    Slice id;
    char storage[];
};

ServerRequest *server_request_new(Backend *b, Client *client, Slice id) {
    ServerRequest *r = client->n_requests < REQUESTS_MAX ? malloc(sizeof *r + id.size) : NULL;

    if (!r)
        return NULL;
    *r = (ServerRequest){.backend = b,
                         .client = client,
                         .our_id = ++client->last_request,
                         .id = {r->storage, id.size}};
    slice_copy_to(r->storage, id);
    timer_init(&r->timer);
    list_init(&r->backend_node);
    list_init(&r->client_node);
    list_append(&b->requests, &r->backend_node);
    list_append(&client->requests, &r->client_node);
    client->n_requests++;
    return r;
}

void server_request_free(ServerRequest *r) {
    r->client->n_requests--;
    list_remove(&r->backend_node);
    list_remove(&r->client_node);
    timer_stop(&r->timer);
    buffer_clear(&r->held);
    free(r);
}

uint64_t server_request_our_id(const ServerRequest *r) {
    return r->our_id;
}

ServerRequest *server_request_next(const Client *client, const ServerRequest *r) {
    return LIST_NEXT(&client->requests, r, ServerRequest, client_node);
}

void server_request_bind(ServerRequest *r, Call *call, const InputOps *ops) {
    r->call = call;
    r->ops = ops;
}

Buffer *server_request_held(ServerRequest *r) {
    return &r->held;
}

static bool client_has_seen(const ServerRequest *r) {
    return r->held.size == 0;
}

static void withdraw(ServerRequest *r) {
    AUTO_BUFFER Buffer text = {0};

    jsonrpc_write_cancellation(&text, r->our_id, "The server no longer waits for the answer");
    Rope cancellation = rope_of(buffer_slice(&text), NULL);
    if (client_has_seen(r) && !text.failed)
        client_notify(r->client, SUBJECT_CLIENT, &cancellation);
    server_request_free(r);
}

void server_request_withdraw_all(Backend *b) {
    LIST_FOREACH(ServerRequest, r, &b->requests, backend_node)
        withdraw(r);
}

void server_request_withdraw_for(Call *call) {
    LIST_FOREACH(ServerRequest, r, &call->client->requests, client_node)
        if (r->call == call)
            withdraw(r);
}

void server_request_write_result(Backend *b, Slice id, Slice result) {
    AUTO_BUFFER Buffer reply = {0};

    jwrite_to(&reply, J_MESSAGE(J_RAW("id", id), J_RAW("result", result)));
    backend_write_if_room(b, &reply);
}

void server_request_write_error(Backend *b, Slice id, int code, const char *why) {
    AUTO_BUFFER Buffer message = {0}, error = {0};

    if (!jsonrpc_is_valid_id(id))
        return;
    warn_about(b->group->context->log, "its request gets no answer from the client: %s", why);
    buffer_printf(&message, "The relay has no answer from the client: %s", why);
    jsonrpc_write_error(&error, id, code, buffer_string(&message));
    backend_write_if_room(b, &error);
}

/* This may end a call, and with it the call's other requests. */
static void give_up(ServerRequest *r, int code, const char *why) {
    const InputOps *ops = r->ops;
    Call *call = r->call;

    if (r->is_ping)
        server_request_write_result(r->backend, r->id, SLICE("{}"));
    else if (!call && why)
        server_request_write_error(r->backend, r->id, code, why);
    server_request_free(r);
    if (call)
        ops->failed(call, why ?: "its session has ended");
}

void server_request_refuse_all(Client *client, const char *why) {
    for (ServerRequest *r; (r = server_request_next(client, NULL));)
        give_up(r, JSONRPC_SERVER_ERROR, why);
}

void server_request_on_timeout(Timer *timer) {
    ServerRequest *r = CONTAINER_OF(timer, ServerRequest, timer);

    if (client_has_seen(r))
        give_up(r, JSONRPC_TIMEOUT, "it took too long (requestTimeout)");
    else
        give_up(r, JSONRPC_SERVER_ERROR, SERVER_REQUEST_NO_STREAM);
}

static Delivery try_to_send(ServerRequest *r, const Rope *text) {
    Delivery delivery = r->client->ops->ask(r->client->owner, r->call, text);

    if (delivery == DELIVERY_SENT)
        timer_start(&r->timer, &r->backend->group->context->sent_requests);
    return delivery;
}

bool server_request_send(ServerRequest *r, const Rope *text) {
    BackendContext *context = r->backend->group->context;
    Delivery delivery = try_to_send(r, text);

    if (delivery == DELIVERY_SENT)
        return true;
    if (text->size <= HELD_SIZE_MAX)
        rope_write(&r->held, text);
    timer_start(&r->timer, delivery == DELIVERY_AWAY && !r->is_ping
                               ? &context->requests_for_away
                               : &context->requests_for_no_stream);
    return r->held.size == text->size;
}

bool server_request_send_ping(ServerRequest *r, const Rope *text) {
    r->is_ping = true;
    return server_request_send(r, text);
}

void server_request_send_held(Client *client) {
    LIST_FOREACH(ServerRequest, r, &client->requests, client_node) {
        Rope text = rope_of(buffer_slice(&r->held), NULL);

        if (!client_has_seen(r) && try_to_send(r, &text) == DELIVERY_SENT)
            buffer_clear(&r->held);
    }
}

void server_request_answer(ServerRequest *r, Slice result) {
    server_request_write_result(r->backend, r->id, result);
    server_request_free(r);
}

static void pass_to_call(ServerRequest *r, const Message *response) {
    const InputOps *ops = r->ops;
    AUTO_BUFFER Buffer key = {0};
    Call *call = r->call;

    buffer_append(&key, r->id);
    server_request_free(r);
    if (key.failed)
        ops->failed(call, CALL_NO_MEMORY);
    else
        ops->answered(call, buffer_slice(&key), response);
}

/* Never postponed: a server may need the answer to finish its handshake. */
static void pass_to_server(ServerRequest *r, const Message *response) {
    RopeEdit edit = message_replace(response, FIELD_ID, r->id);
    Rope answer = message_edited(response, &edit, 1);

    backend_write(r->backend, &answer);
    server_request_free(r);
}

void server_request_take_response(Client *client, const Message *response) {
    uint64_t our_id = jsonrpc_parse_own_id(message_get(response, FIELD_ID));

    LIST_FOREACH(ServerRequest, r, &client->requests, client_node)
        if (r->our_id == our_id) {
            (r->call ? pass_to_call : pass_to_server)(r, response);
            return;
        }
}

void server_request_cancel(Backend *b, const Message *notification) {
    LIST_FOREACH(ServerRequest, r, &b->requests, backend_node) {
        if (r->call || !slice_equal(r->id, message_get(notification, FIELD_REQUEST_ID)))
            continue;

        Decimal digits;
        RopeEdit edit =
            message_replace(notification, FIELD_REQUEST_ID, decimal_format(&digits, r->our_id));
        Rope cancellation = message_edited(notification, &edit, 1);
        if (client_has_seen(r))
            client_notify(r->client, SUBJECT_ANY_CALL, &cancellation);
        server_request_free(r);
        return;
    }
}
