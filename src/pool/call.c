#include "pool/call.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "pool/audience.h"
#include "pool/group.h"
#include "pool/parking.h"
#include "pool/record.h"
#include "pool/round.h"
#include "pool/server.h"
#include "pool/subscriptions.h"
#include "protocol/http/stateless.h"
#include "protocol/json/json-text.h"
#include "protocol/mcp/jsonrpc.h"

#define TASKS_MAX 256

/* A listen ends with its process, and its client would then only start another. */
static ProcessUse use_of(Method method) {
    if (method == METHOD_INITIALIZE || method == METHOD_DISCOVER || method == METHOD_PING)
        return USE_HANDSHAKE;
    return method_lists(method) || method == METHOD_SET_LEVEL ? USE_LISTS : USE_WORK;
}

/* Like an open stream, a listen holds no process, unless it subscribes to resources. */
static bool is_work(const Message *request) {
    if (request->method != METHOD_LISTEN)
        return request->method != METHOD_PING;

    Slice uris = json_find(message_get(request, FIELD_NOTIFICATIONS), "resourceSubscriptions");
    return json_is_array(uris) && !json_is_empty(uris);
}

static bool call_is_listen(const Call *call) {
    return call->method == METHOD_LISTEN;
}

/* `draft` borrows its slices, and the call gets copies. */
static Call *call_copy(const Call *draft) {
    Call *call = counted_malloc(sizeof *call + draft->id.size + draft->progress_token.size +
                                draft->uri.size + draft->method_name.size + draft->tool.size +
                                draft->address.size);

    if (!call)
        return NULL;

    char *storage = call->storage;
    *call = *draft;
    call->id = slice_keep(&storage, draft->id);
    call->progress_token = slice_keep(&storage, draft->progress_token);
    call->uri = slice_keep(&storage, draft->uri);
    call->method_name = slice_keep(&storage, draft->method_name);
    call->tool = slice_keep(&storage, draft->tool);
    call->address = slice_keep(&storage, draft->address);
    return call;
}

static void call_link(Call *call) {
    Session *session = call->session;
    Backend *b = call->backend;

    list_init(&call->node);
    list_append(&session->calls, &call->node);
    session->n_calls++;
    session->has_used_process = true;
    list_init(&call->backend_node);
    list_append(call_is_listen(call) ? &b->listens : &b->calls, &call->backend_node);
    table_insert(&b->ids, &call->entry, ++b->last_id);
    b->n_calls++;
    stream_hold(call->stream);
    timer_init(&call->timer);
    if (!call_is_listen(call)) {
        session->server->pool->n_calls++;
        timer_start(&call->timer, &session->server->call_timers);
    }

    b->process->use = MAX(b->process->use, use_of(call->method));
    b->n_working += call->is_work;
    if (call->method != METHOD_PING)
        backend_touch(b);
}

Call *call_new(Backend *b, Session *session, const Message *request, Stream *stream,
               uint32_t serial) {
    Slice uri = request->method == METHOD_SUBSCRIBE ? message_get(request, FIELD_URI) : SLICE_NONE;
    bool has_tool = request->method == METHOD_TOOL_CALL;
    RecordName method, tool;
    Call *call = call_copy(&(Call){
        .backend = b,
        .session = session,
        .stream = stream,
        .serial = serial,
        .method = request->method,
        .log_level = request->method == METHOD_SET_LEVEL
                         ? log_level_read(message_get(request, FIELD_LEVEL))
                         : LOG_LEVEL_NONE,
        .is_task = message_has(request, FIELD_TASK) && !session_is_stateless(session),
        .is_work = is_work(request),
        .began = clock_now(),
        .id = message_get(request, FIELD_ID),
        .progress_token = message_get_id(request, FIELD_META_PROGRESS_TOKEN),
        .uri = json_is_string(uri) && uri.size <= SUBSCRIPTION_URI_MAX ? uri : SLICE_NONE,
        .method_name = record_name(request, FIELD_METHOD, &method),
        .tool = has_tool ? record_name(request, FIELD_NAME, &tool) : SLICE_NONE,
        .address = slice_of(session->address),
    });

    if (call)
        call_link(call);
    return call;
}

Call *call_find(Session *session, Slice id) {
    LIST_FOREACH(Call, call, &session->calls, node)
        if (id.data && slice_equal(call->id, id))
            return call;
    return NULL;
}

void call_note_sent(Call *call) {
    call->is_sent = true;
    if (call->method != METHOD_PING)
        audience_note_call(call->backend, call->session);
    if (call->method == METHOD_TOOL_CALL)
        session_set_state(call->session, STATE_HELD);
}

void call_take_new_id(Call *call) {
    Backend *b = call->backend;

    table_remove(&b->ids, &call->entry);
    table_insert(&b->ids, &call->entry, ++b->last_id);
    timer_start(&call->timer, &call->session->server->call_timers);
}

int call_take_over(Call *call, Exchange *x, const Message *retry) {
    Slice id = message_get(retry, FIELD_ID),
          token = message_get_id(retry, FIELD_META_PROGRESS_TOKEN);
    AUTO_FREE char *copy = malloc(id.size + token.size);
    char *storage = copy;

    if (!copy || !(call->stream = stream_new(call->session, x)))
        return -ENOMEM;
    call->id = slice_keep(&storage, id);
    call->progress_token = slice_keep(&storage, token);
    free(call->retry);
    call->retry = TAKE_PTR(copy);
    timer_start(&call->timer, &call->session->server->call_timers);
    return 0;
}

static void call_free(Call *call) {
    table_remove(&call->backend->ids, &call->entry);
    list_remove(&call->backend_node);
    list_remove(&call->node);
    free(call->doom);
    free(call->retry);
    counted_free(call);
}

void call_forget_task(Call *task) {
    task->session->n_tasks--;
    call_free(task);
}

void call_disown(Call *call) {
    if (call->stream)
        stream_release(TAKE_PTR(call->stream));
}

static void call_record(const Call *call, Outcome outcome, const char *cause) {
    const Session *session = call->session;
    usec_t duration = call_is_listen(call) ? 0 : clock_now() - call->began;

    stats_count_call(&session->server->stats, outcome, duration);
    record_call(&(CallRecord){session->server,
                              session,
                              call->method_name,
                              call->tool,
                              {.user = slice_of(session->user), .address = call->address},
                              outcome_names[outcome],
                              cause,
                              duration});
}

/* Whether the session stands or falls with this call. */
static bool call_is_founding(const Call *call) {
    return call->method == METHOD_INITIALIZE && call->session->transport == TRANSPORT_STREAMABLE;
}

void call_found_session(Call *call, Slice version) {
    /* Nobody knows the id of a session whose client did not wait for it. */
    if (!call_is_founding(call) || call->stream->exchange || call->stream->number != 0)
        session_found(call->session, version);
}

/* `cause` is set if it is the relay that failed the call. */
static void call_finish(Call *call, Outcome outcome, const char *cause) {
    Session *session = call->session;
    Backend *b = call->backend;
    /* A task goes on after its call has been answered, and so does its progress. */
    bool lingers = outcome == OUTCOME_OK && call->is_task && call->progress_token.data;

    call_record(call, outcome, cause);
    round_free(&call->round);
    parking_free(&call->parking);
    parcel_free(&call->request);
    call_disown(call);
    timer_stop(&call->timer);
    call->answered = true;
    if (call->adds_subscription && outcome != OUTCOME_OK)
        subscriptions_undo(session, call->uri);

    if (call_is_founding(call) && !session->founded)
        session->retirement = "Connection closed: it was not initialized";
    session->n_calls--;
    session_touch(session);
    b->n_calls--;
    b->n_working -= call->is_work;
    if (call->is_work || b != b->group->backend)
        backend_touch(b);
    if (!call_is_listen(call))
        pool_note_call_ended(session->server->pool);

    if (!lingers) {
        call_free(call);
        return;
    }
    list_append(&session->tasks, &call->node);
    if (++session->n_tasks > TASKS_MAX)
        call_forget_task(LIST_FIRST(&session->tasks, Call, node));
}

static void call_send(Call *call, const Rope *reply, int code) {
    Stream *stream = call->stream;

    if (!stream)
        return;
    if (call_is_founding(call) && !call->session->founded)
        stream_tell(stream, LINK_SESSION, 0, SLICE_NONE);
    if (session_is_stateless(call->session) && stream->exchange && stateless_status_of(code) != 200)
        exchange_tell_in_order(stream->exchange, LINK_STATUS, stateless_status_of(code),
                               SLICE_NONE);
    stream_answer(stream, call->serial, call->id, reply);
}

void call_answer(Call *call, const Rope *reply, Outcome outcome, int code) {
    call_send(call, reply, code);
    call_finish(call, outcome, NULL);
}

static void call_send_error(Call *call, int code, const char *message) {
    AUTO_BUFFER Buffer error = {0};

    jsonrpc_write_error(&error, call->id, code, message);
    Rope reply = jsonrpc_reply_or_no_memory(&error, call->id);
    call_send(call, &reply, code);
}

void call_refuse(Call *call, int code, const char *message) {
    call_send_error(call, code, message);
    call_finish(call, OUTCOME_REFUSED, message);
}

void call_fail(Call *call, Outcome outcome, const char *message) {
    int code = session_is_stateless(call->session) || outcome == OUTCOME_BAD_REPLY
                   ? JSONRPC_INTERNAL_ERROR
               : outcome == OUTCOME_TIMEOUT ? JSONRPC_TIMEOUT
                                            : JSONRPC_SERVER_ERROR;

    call_send_error(call, code, message);
    call_finish(call, outcome, message);
}

void call_answer_with(Call *call, const Buffer *result) {
    AUTO_BUFFER Buffer text = {0};

    jsonrpc_write_result(&text, call->id, buffer_string(result));
    Rope reply = rope_of(buffer_slice(&text), NULL);
    if (text.failed || result->failed)
        call_fail(call, OUTCOME_REFUSED, CALL_NO_MEMORY);
    else
        call_answer(call, &reply, OUTCOME_OK, 0);
}

static void call_tell_server_to_stop(Call *call, const char *reason) {
    /* The specification does not allow it for "initialize". */
    if (!call->is_sent || call->method == METHOD_INITIALIZE)
        return;
    backend_cancel(call->backend, call->entry.key, reason);
    if (!call_is_listen(call))
        audience_note_abandoned(call);
}

void call_abort(Call *call, const Ending *ending, bool cancel) {
    Outcome outcome = ending->at_limit       ? OUTCOME_REFUSED
                      : ending->failed_start ? OUTCOME_START_FAILED
                                             : OUTCOME_CLOSED;

    if (cancel)
        call_tell_server_to_stop(call, "The client can no longer be answered");
    /* A status can tell the client to try again, for as long as none has been sent. */
    if (ending->at_limit && call->stream && call->stream->number == 0) {
        stream_refuse(call->stream, ending->message);
        call_finish(call, outcome, ending->message);
    } else
        call_fail(call, outcome, ending->message);
}

/* Each round may count from the start, but under one token progress must increase. */
static bool progress_is_news(Call *call, const Message *notification) {
    if (!call->backend->is_modern || session_is_stateless(call->session))
        return true;

    char number[32];
    snprintf(number, sizeof number, "%.*s",
             SLICE_ARGS(json_find(message_get(notification, FIELD_PARAMS), "progress")));
    double progress = strtod(number, NULL);
    if (call->round && call->progress > 0 && progress <= call->progress)
        return false;
    call->progress = progress;
    return true;
}

void call_progress(Call *call, const Message *notification) {
    Session *session = call->session;
    RopeEdit edit = message_replace(notification, FIELD_PROGRESS_TOKEN, call->progress_token);
    Rope progress = message_edited(notification, &edit, 1);

    if (!call->progress_token.data || parking_is_parked(call))
        return;
    if (call->answered)
        backend_touch(call->backend);
    else if (!call->doom && !call_is_listen(call))
        timer_start(&call->timer, &session->server->call_timers);

    if (!progress_is_news(call, notification))
        return;
    if (stream_takes_news(call->stream))
        stream_send(call->stream, &progress);
    else if (session->main && (call->stream || call->answered))
        stream_send(session->main, &progress);
}

void call_cancel(Call *call, const Message *notification) {
    if (call->method == METHOD_INITIALIZE)
        return;
    if (!notification) {
        call_tell_server_to_stop(call, "The client has closed the response");
    } else if (call->is_sent) {
        Decimal digits;
        RopeEdit edit = message_replace(notification, FIELD_REQUEST_ID,
                                        decimal_format(&digits, call->entry.key));
        Rope cancellation = message_edited(notification, &edit, 1);

        process_write(call->backend->process, &cancellation);
        audience_note_abandoned(call);
    }
    stream_tell(call->stream, LINK_CANCELLED, call->serial, SLICE_NONE);
    call_finish(call, OUTCOME_CANCELLED, NULL);
}

void call_doom(Call *call, const char *why) {
    if (call->answered || call->doom)
        return;
    call->doom = strdup(why);
    timer_start(&call->timer, &call->session->server->pool->doomed_calls);
}

void call_on_timeout(Timer *timer) {
    Call *call = CONTAINER_OF(timer, Call, timer);
    Server *server = call->session->server;
    const ServerConfig *config = server->config;
    AUTO_BUFFER Buffer message = {0};

    /* Until the server has started, startTimeout applies. */
    if (!call->doom && !call->backend->process->has_worked && config->start_timeout > 0) {
        timer_start(timer, &server->call_timers);
        return;
    }

    if (call->doom)
        buffer_printf(&message, "The reply of server \"%s\" cannot be passed on: %s", config->name,
                      call->doom);
    else if (parking_is_parked(call) || (call->round && !call->is_sent))
        buffer_printf(&message,
                      "Request timed out: the client gave no input within %g s (requestTimeout)",
                      usec_to_seconds(config->request_timeout));
    else
        buffer_printf(
            &message,
            "Request timed out: server \"%s\" did not answer within %g s (requestTimeout)",
            config->name, usec_to_seconds(config->request_timeout));
    stats_note_error(&server->stats, buffer_string(&message));

    /* What looked like its reply may have been none, so the server may still be at work on it. */
    call_tell_server_to_stop(call, call->doom ? "The reply was unusable" : "The request timed out");
    call_fail(call, call->doom ? OUTCOME_BAD_REPLY : OUTCOME_TIMEOUT, buffer_string(&message));
}
