#include "pool/ask.h"

#include "base/text.h"
#include "era/to-legacy.h"
#include "era/to-modern.h"
#include "pool/audience.h"
#include "pool/group.h"
#include "pool/parking.h"
#include "pool/roots.h"
#include "pool/round.h"
#include "pool/server.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/jsonrpc.h"

#define ASKS_MAX 1024
#define HELD_SIZE_MAX (64 * KIB)

#define NO_STREAM "it has no open stream"
#define TOO_MANY "too many requests wait for it"

static Ask *ask_new(Backend *b, Session *session, Slice id) {
    Ask *ask = session->n_asks < ASKS_MAX ? malloc(sizeof *ask + id.size) : NULL;

    if (!ask)
        return NULL;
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
    return ask;
}

static void ask_free(Ask *ask) {
    ask->session->n_asks--;
    list_remove(&ask->backend_node);
    list_remove(&ask->session_node);
    timer_stop(&ask->timer);
    buffer_clear(&ask->held);
    free(ask);
}

static void ask_withdraw(Ask *ask) {
    AUTO_BUFFER Buffer text = {0};

    jsonrpc_write_cancellation(&text, ask->our_id, "The server no longer waits for the answer");
    Rope cancellation = rope_of(buffer_slice(&text), NULL);
    if (ask->held.size == 0 && !text.failed)
        session_notify(ask->session, AFFINITY_SESSION, &cancellation);
    ask_free(ask);
}

void ask_withdraw_all(Backend *b) {
    LIST_FOREACH(Ask, ask, &b->asks, backend_node)
        ask_withdraw(ask);
}

void ask_withdraw_for(Call *call) {
    LIST_FOREACH(Ask, ask, &call->session->asks, session_node)
        if (ask->call == call)
            ask_withdraw(ask);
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

/* This may end a call, and with it the call's other asks. */
static void ask_give_up(Ask *ask, int code, const char *why) {
    Call *call = ask->call;

    if (!call && why)
        ask_refuse(ask->backend, ask->id, code, why);
    ask_free(ask);
    if (call)
        round_fail(call, why ?: "its session has ended");
}

void ask_refuse_all(Session *session, const char *why) {
    for (Ask *ask; (ask = LIST_FIRST(&session->asks, Ask, session_node));)
        ask_give_up(ask, JSONRPC_SERVER_ERROR, why);
}

static bool ask_deliver(Ask *ask, const Rope *request) {
    Stream *stream = ask->call && stream_is_live(ask->call->stream)
                         ? ask->call->stream
                         : session_choose_stream(ask->session, AFFINITY_CALL, true);

    if (!stream)
        return false;
    stream_send(stream, request);
    timer_start(&ask->timer, &ask->session->server->ask_timers);
    return true;
}

void ask_on_timeout(Timer *timer) {
    Ask *ask = CONTAINER_OF(timer, Ask, timer);

    if (ask->held.size == 0)
        ask_give_up(ask, JSONRPC_TIMEOUT, "it took too long (requestTimeout)");
    else
        ask_give_up(ask, JSONRPC_SERVER_ERROR, NO_STREAM);
}

/* Says whether it has been delivered, or waits for a stream. */
static bool ask_put(Ask *ask, const Rope *request) {
    Server *server = ask->session->server;

    if (ask_deliver(ask, request))
        return true;
    if (request->size <= HELD_SIZE_MAX)
        rope_write(&ask->held, request);
    timer_start(&ask->timer, session_choose_stream(ask->session, AFFINITY_CALL, false)
                                 ? &server->awaited_asks
                                 : &server->pool->held_asks);
    return ask->held.size == request->size;
}

static const char *ask_session(Backend *b, Session *session, const Message *request) {
    Call *call = LIST_FIRST(&session->calls, Call, node);
    const char *refusal = !session_is_stateless(session) ? NULL
                          : call                         ? parking_admit(call, request)
                                                         : AUDIENCE_UNKNOWN;
    Ask *ask = refusal ? NULL : ask_new(b, session, message_get(request, FIELD_ID));
    Decimal digits;

    if (!ask)
        return refusal ?: TOO_MANY;
    if (session_is_stateless(session)) {
        to_legacy_write_input_request(&ask->held, ask->our_id, request);
        refusal = ask->held.failed ? TOO_MANY : NULL;
    } else {
        RopeEdit edit = message_replace(request, FIELD_ID, decimal_format(&digits, ask->our_id));
        Rope rewritten = message_edited(request, &edit, 1);

        refusal = ask_put(ask, &rewritten) ? NULL : NO_STREAM;
    }
    if (refusal)
        ask_free(ask);
    return refusal;
}

static void write_result(Backend *b, Slice id, Slice result) {
    AUTO_BUFFER Buffer reply = {0};

    buffer_printf(&reply, "{\"jsonrpc\":\"2.0\",\"id\":%.*s,\"result\":%.*s}", SLICE_ARGS(id),
                  SLICE_ARGS(result));
    backend_write_own(b, &reply);
}

void ask_begin(Backend *b, const Message *request) {
    Server *server = b->group->server;
    Slice id = message_get(request, FIELD_ID);
    const char *refusal = NULL;
    Session *session;

    if (request->method == METHOD_PING && group_is_shared(b->group))
        write_result(b, id, SLICE("{}"));
    else if (request->method == METHOD_ROOTS_LIST && !server->config->client_roots)
        ask_refuse(b, id, JSONRPC_METHOD_NOT_FOUND, ROOTS_REFUSAL);
    else if (server->unlisted)
        refusal = ASK_UNREACHABLE;
    else if (b->is_modern && b->group->is_stateless)
        refusal = "a server of " REVISION_STATELESS " sends no requests";
    else if (!(session = audience_of(b, request)))
        refusal = AUDIENCE_UNKNOWN;
    else
        refusal = ask_session(b, session, request);
    if (refusal)
        ask_refuse(b, id, JSONRPC_SERVER_ERROR, refusal);
}

const char *ask_begin_for(Call *call, Slice key, Slice input_request) {
    const Server *server = call->session->server;
    Ask *ask = ask_new(call->backend, call->session, key);
    AUTO_BUFFER Buffer text = {0};
    const char *refusal = NULL;
    Method method;

    if (!ask)
        return TOO_MANY;
    ask->call = call;
    if (!to_modern_write_request(&text, ask->our_id, input_request, &method) || text.failed) {
        refusal = "what it asks is no request";
    } else if (method == METHOD_ROOTS_LIST && !server->config->client_roots) {
        refusal = ROOTS_REFUSAL;
    } else if (server->unlisted) {
        refusal = ASK_UNREACHABLE;
    } else {
        Rope request = rope_of(buffer_slice(&text), NULL);

        refusal = ask_put(ask, &request) ? NULL : NO_STREAM;
    }
    if (refusal)
        ask_free(ask);
    return refusal;
}

void ask_answer_with(Ask *ask, Slice result) {
    write_result(ask->backend, ask->id, result);
    ask_free(ask);
}

void ask_deliver_held(Session *session) {
    LIST_FOREACH(Ask, ask, &session->asks, session_node) {
        Rope request = rope_of(buffer_slice(&ask->held), NULL);

        if (request.size > 0 && ask_deliver(ask, &request))
            buffer_clear(&ask->held);
    }
}

static void ask_pass_on(Ask *ask, const Message *response) {
    RopeEdit edit = message_replace(response, FIELD_ID, ask->id);
    Rope answer = message_edited(response, &edit, 1);
    AUTO_BUFFER Buffer key = {0};
    Call *call = ask->call;

    /* Not postponed: a server may need the answer to finish the handshake. */
    if (!call)
        process_write(ask->backend->process, &answer);
    else
        buffer_append(&key, ask->id);
    ask_free(ask);

    if (call && key.failed)
        round_fail(call, CALL_NO_MEMORY);
    else if (call && !call->session->server->config->client_roots && roots_are_carried(response))
        round_fail(call, ROOTS_REFUSAL);
    else if (call)
        round_take_answer(call, buffer_slice(&key), response);
}

void ask_answer(Session *session, const Message *response) {
    uint64_t our_id = jsonrpc_parse_own_id(message_get(response, FIELD_ID));

    LIST_FOREACH(Ask, ask, &session->asks, session_node)
        if (ask->our_id == our_id) {
            ask_pass_on(ask, response);
            return;
        }
}

void ask_cancel(Backend *b, const Message *notification) {
    LIST_FOREACH(Ask, ask, &b->asks, backend_node) {
        if (ask->call || !slice_equal(ask->id, message_get(notification, FIELD_REQUEST_ID)))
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
