#include "pool/call.h"

#include <inttypes.h>

#include "base/text.h"
#include "pool/record.h"
#include "pool/server.h"
#include "protocol/json-text.h"
#include "protocol/jsonrpc.h"

#define TASKS_MAX 256

static Slice keep(char **storage, Slice value) {
    Slice kept = {*storage, value.size};

    if (!value.data)
        return SLICE_NONE;
    slice_copy_to(*storage, value);
    *storage += value.size;
    return kept;
}

static bool call_is_work(const Call *call) {
    return call->method != METHOD_PING;
}

static ProcessUse use_of(Method method) {
    return method == METHOD_INITIALIZE || method == METHOD_PING ? USE_HANDSHAKE
           : method == METHOD_LIST                              ? USE_LISTS
                                                                : USE_WORK;
}

/* `draft` borrows its slices, and the call gets copies. */
static Call *call_make(const Call *draft) {
    Backend *b = draft->backend;
    Call *call =
        malloc(sizeof *call + draft->id.size + draft->progress_token.size + draft->uri.size +
               draft->method_name.size + draft->tool.size + draft->address.size);

    if (!call)
        return NULL;

    char *storage = call->storage;
    *call = (Call){.backend = b, .method = draft->method, .began = clock_now()};
    call->id = keep(&storage, draft->id);
    call->progress_token = keep(&storage, draft->progress_token);
    call->uri = keep(&storage, draft->uri);
    call->method_name = keep(&storage, draft->method_name);
    call->tool = keep(&storage, draft->tool);
    call->address = keep(&storage, draft->address);

    list_init(&call->node);
    list_append(&b->session->calls, &call->node);
    b->session->n_calls++;
    table_insert(&b->calls, &call->entry, ++b->last_id);
    timer_init(&call->timer);
    timer_start(&call->timer, &b->session->server->call_timers);

    b->process->use = MAX(b->process->use, use_of(call->method));
    if (call_is_work(call)) {
        b->n_working++;
        backend_touch(b);
    }
    return call;
}

Call *call_new_handshake(Backend *b) {
    return call_make(&(Call){.backend = b, .method = METHOD_INITIALIZE});
}

Call *call_new(Backend *b, const Message *request, Exchange *post, uint32_t ticket) {
    Session *session = b->session;
    bool has_uri = request->method == METHOD_SUBSCRIBE || request->method == METHOD_UNSUBSCRIBE;
    bool has_tool = request->method == METHOD_TOOL_CALL;
    RecordName method, tool;
    Call *call = call_make(&(Call){
        .backend = b,
        .method = request->method,
        .id = message_get(request, FIELD_ID),
        .progress_token = message_get_id(request, FIELD_META_PROGRESS_TOKEN),
        .uri = has_uri ? slice_head(message_get(request, FIELD_URI), MESSAGE_ID_MAX) : SLICE_NONE,
        .method_name = record_name(request, FIELD_METHOD, &method),
        .tool = has_tool ? record_name(request, FIELD_NAME, &tool) : SLICE_NONE,
        .address = slice_of(session->address),
    });

    if (!call)
        return NULL;
    call->is_task = message_has(request, FIELD_TASK);
    if (session->transport == TRANSPORT_SSE) {
        session->last_ticket = session->last_ticket % UINT32_MAX + 1;
        call->ticket = session->last_ticket;
        exchange_tell(session->stream, LINK_OWE, call->ticket, call->id);
    } else {
        call->post = post;
        call->ticket = ticket;
        exchange_hold(post);
    }
    return call;
}

Call *call_find(Session *session, Slice id) {
    LIST_FOREACH(Call, call, &session->calls, node)
        if (id.data && slice_equal(call->id, id))
            return call;
    return NULL;
}

static void call_free(Call *call) {
    table_remove(&call->backend->calls, &call->entry);
    list_remove(&call->node);
    free(call->doom);
    free(call);
}

void call_forget_tasks(Backend *b, size_t keep) {
    LIST_FOREACH(Call, call, &b->tasks, node) {
        if (b->n_tasks <= keep)
            break;
        b->n_tasks--;
        call_free(call);
    }
}

static void call_record(const Call *call, Outcome outcome, const char *cause) {
    const Session *session = call->backend->session;
    usec_t duration = clock_now() - call->began;

    stats_count_call(&session->server->stats, outcome, duration);
    record_call(&(CallRecord){session->server, session, call->method_name, call->tool,
                              call->address, outcome_names[outcome], cause, duration});
}

/* `cause` is set if it is the relay that failed the call. */
static void call_finish(Call *call, Outcome outcome, const char *cause) {
    Backend *b = call->backend;
    /* A task goes on after its call has been answered, and so does its progress. */
    bool lingers = outcome == OUTCOME_OK && call->is_task && call->progress_token.data;

    if (call->id.data)
        call_record(call, outcome, cause);
    if (call->post)
        exchange_release(TAKE_PTR(call->post));
    timer_stop(&call->timer);
    call->answered = true;
    b->session->n_calls--;
    session_touch(b->session);
    if (call_is_work(call)) {
        b->n_working--;
        backend_touch(b);
    }

    if (!lingers) {
        call_free(call);
        return;
    }
    list_append(&b->tasks, &call->node);
    b->n_tasks++;
    call_forget_tasks(b, TASKS_MAX);
}

/* Where its answer goes, if anywhere. */
static Exchange *call_exchange(const Call *call) {
    const Session *session = call->backend->session;

    return session->transport == TRANSPORT_SSE && call->id.data ? session->stream : call->post;
}

/* Whether the session stands or falls with this call. */
static bool call_is_founding(const Call *call) {
    return call->method == METHOD_INITIALIZE &&
           (call->backend->session->transport == TRANSPORT_STREAMABLE || !call->id.data);
}

static void call_answer(Call *call, const Rope *answer, bool succeeded) {
    Exchange *x = call_exchange(call);

    if (x && !succeeded && call_is_founding(call))
        exchange_tell(x, LINK_SESSION, 0, SLICE_NONE);
    if (x)
        exchange_send(x, call->ticket, answer);
}

static void call_fail(Call *call, Outcome outcome, const char *message) {
    int code = outcome == OUTCOME_TIMEOUT     ? JSONRPC_TIMEOUT
               : outcome == OUTCOME_BAD_REPLY ? JSONRPC_INTERNAL_ERROR
                                              : JSONRPC_SERVER_ERROR;
    AUTO_BUFFER Buffer error = {0};

    jsonrpc_write_error(&error, call->id, code, message);
    Rope answer = rope_of(buffer_slice(&error), NULL);
    /* Without it the debt stays, and the front pays it. */
    if (!error.failed)
        call_answer(call, &answer, false);
    call_finish(call, outcome, message);
}

void call_abort(Call *call, const Ending *ending) {
    Outcome outcome = ending->at_limit       ? OUTCOME_REFUSED
                      : ending->failed_start ? OUTCOME_START_FAILED
                                             : OUTCOME_CLOSED;

    if (ending->at_limit && call->post && call_is_founding(call)) {
        exchange_end(TAKE_PTR(call->post), LINK_UNAVAILABLE, ending->message);
        call_finish(call, outcome, ending->message);
    } else
        call_fail(call, outcome, ending->message);
}

static void note_version(Session *session, const Message *reply) {
    char storage[sizeof session->version - 1];
    Slice version =
        json_string_content(message_get(reply, FIELD_RESULT_VERSION), storage, sizeof storage);

    slice_copy_to(session->version, version);
    session->version[version.size] = '\0';
}

static Outcome outcome_of(const Message *reply) {
    if (!message_has(reply, FIELD_RESULT))
        return OUTCOME_SERVER_ERROR;
    return slice_is(message_get(reply, FIELD_RESULT_IS_ERROR), "true") ? OUTCOME_TOOL_ERROR
                                                                       : OUTCOME_OK;
}

bool call_reply(Call *call, const Message *reply) {
    Backend *b = call->backend;
    bool succeeded = message_has(reply, FIELD_RESULT);
    /* Nobody knows the id of a session whose client did not wait for it. */
    bool in_vain = call_is_founding(call) && (!succeeded || (call->id.data && !call->post));

    if (call->answered)
        return true;

    process_set_running(b->process);
    if (succeeded && call->method == METHOD_INITIALIZE)
        note_version(b->session, reply);
    if (succeeded && call->uri.data)
        backend_set_subscribed(b, call->uri, call->method == METHOD_SUBSCRIBE);
    if (succeeded && !call->id.data)
        backend_finish_handshake(b);

    RopeEdit edit = message_replace(reply, FIELD_ID, call->id);
    Rope answer = message_edited(reply, &edit, 1);
    call_answer(call, &answer, succeeded);
    call_finish(call, outcome_of(reply), NULL);

    if (in_vain)
        session_end(b->session,
                    &(Ending){.message = "Connection closed: the server refused to initialize"});
    return !in_vain;
}

void call_progress(Call *call, const Message *notification) {
    Session *session = call->backend->session;
    RopeEdit edit = message_replace(notification, FIELD_PROGRESS_TOKEN, call->progress_token);
    Rope progress = message_edited(notification, &edit, 1);

    if (!call->progress_token.data)
        return;
    if (call->answered)
        backend_touch(call->backend);
    else if (!call->doom)
        timer_start(&call->timer, &session->server->call_timers);

    if (call->post && call->post->can_stream)
        exchange_send(call->post, 0, &progress);
    else if (session->stream)
        exchange_send(session->stream, 0, &progress);
}

void call_cancel(Call *call, const Message *notification) {
    Exchange *x = call_exchange(call);
    Decimal digits;
    RopeEdit edit =
        message_replace(notification, FIELD_REQUEST_ID, decimal_format(&digits, call->entry.key));
    Rope cancellation = message_edited(notification, &edit, 1);

    /* The specification does not allow it. */
    if (call->method == METHOD_INITIALIZE)
        return;
    backend_write(call->backend, &cancellation);
    if (x)
        exchange_tell(x, LINK_FORGIVE, call->ticket, SLICE_NONE);
    call_finish(call, OUTCOME_CANCELLED, NULL);
}

void call_doom(Call *call, const char *why) {
    Server *server = call->backend->session->server;

    if (call->answered || call->doom)
        return;
    call->doom = strdup(why);
    timer_start(&call->timer, &server->pool->doomed_calls);
}

static void tell_server_of_timeout(Call *call) {
    AUTO_BUFFER Buffer text = {0};

    buffer_printf(&text,
                  "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\",\"params\":{"
                  "\"requestId\":%" PRIu64 ",\"reason\":\"The request timed out\"}}",
                  call->entry.key);
    Rope cancellation = rope_of(buffer_slice(&text), NULL);
    if (!text.failed)
        backend_write(call->backend, &cancellation);
}

void call_on_timeout(Timer *timer) {
    Call *call = CONTAINER_OF(timer, Call, timer);
    Session *session = call->backend->session;
    const ServerConfig *config = session->server->config;
    bool founding = call_is_founding(call);
    AUTO_BUFFER Buffer message = {0};

    /* Until the server has started, startTimeout applies. */
    if (!call->doom && !call->backend->process->has_worked && config->start_timeout > 0) {
        timer_start(timer, &session->server->call_timers);
        return;
    }

    if (call->doom)
        buffer_printf(&message, "The reply of server \"%s\" cannot be passed on: %s", config->name,
                      call->doom);
    else
        buffer_printf(
            &message,
            "Request timed out: server \"%s\" did not answer within %g s (requestTimeout)",
            config->name, usec_to_seconds(config->request_timeout));
    stats_note_error(&session->server->stats, buffer_string(&message));

    if (!call->doom && call->method != METHOD_INITIALIZE)
        tell_server_of_timeout(call);
    call_fail(call, call->doom ? OUTCOME_BAD_REPLY : OUTCOME_TIMEOUT, buffer_string(&message));
    if (founding)
        session_end(session, &(Ending){.message = buffer_string(&message)});
}

/* A hang-up is no cancellation: the calls run on, and their replies are dropped. */
void call_on_post_abandoned(Exchange *post) {
    Session *session = post->owner;

    LIST_FOREACH(Call, call, &session->calls, node)
        if (call->post == post)
            call->post = NULL;

    /* A start that is under way goes on, since it may be a download that the next try needs. */
    if (session->backend && session->backend->process->state == PROCESS_QUEUED)
        session_end(session, &(Ending){.message = "Connection closed: the client has gone"});
}
